from pathlib import Path

import pytest

from asr_server.errors import InvalidSettings
from asr_server.settings import Settings, load_settings

ROOT = Path(__file__).parent.parent


def test_flags_beat_variables_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text('port = 1\nthreads = 1\nhost = "file"')
    monkeypatch.setenv("ASR_PORT", "2")
    monkeypatch.setenv("ASR_THREADS", "2")
    monkeypatch.setenv("ASR_HOST", "")
    found = load_settings({"port": 3}, tmp_path / "s.toml")
    assert (found.port, found.threads, found.host) == (3, 2, "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "s.toml").write_bytes('model = "modèles/a"\r\nport = 9\r\n'.encode(encoding))
    assert load_settings({}, tmp_path / "s.toml").model == "modèles/a"


@pytest.mark.parametrize(
    ("content", "message"),
    [("prot = 1", "Did you mean 'port'"), ("port = -1", "port in .*s.toml"), ("port", "line|end")],
)
def test_a_mistake_is_named(tmp_path, content, message):
    (tmp_path / "s.toml").write_text(content)
    with pytest.raises(InvalidSettings, match=message):
        load_settings({}, tmp_path / "s.toml")


@pytest.mark.parametrize(("name", "device"), [("cpu", "cpu"), ("gpu", "cuda")])
def test_the_shipped_files_load(name, device):
    assert load_settings({}, ROOT / f"configs/{name}.toml").device == device


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


@pytest.mark.parametrize("content", ["", "# none yet\n", "two words", "ana: ", "ana = "])
def test_a_key_file_with_no_usable_key_never_leaves_the_server_open(tmp_path, content):
    (tmp_path / "keys").write_text(content)
    with pytest.raises(InvalidSettings):
        Settings(api_keys_file=tmp_path / "keys").accepted_keys()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_keys_name_is_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "keys").write_bytes("Anaïs: k+AGEAYgBj-x\r\n".encode(encoding))
    assert Settings(api_keys_file=tmp_path / "keys").filed_keys() == ({"k+AGEAYgBj-x": "Anaïs"}, [])


def test_a_key_keeps_its_colons_and_equals_signs(tmp_path):
    (tmp_path / "keys").write_text("a:b\nYQ==\nAna Li: c:d=\nbo = e\n# no: f")
    assert Settings(api_keys_file=tmp_path / "keys").filed_keys() == (
        {"a:b": "unnamed", "YQ==": "unnamed", "c:d=": "Ana Li", "e": "bo"},
        [],
    )
