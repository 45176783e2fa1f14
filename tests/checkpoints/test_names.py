import pytest

from asr_server.catalogue import CATALOGUE, GRANITE, PARAKEET
from asr_server.cli.main import main
from asr_server.errors import ModelLoadError, UnknownModel
from asr_server.models.checkpoints.find import find_checkpoint, plain_name
from asr_server.pool.names import Names
from asr_server.settings import Settings


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("base", "openai/whisper-base"),
        ("Small", "openai/whisper-small"),
        ("small.en", "openai/whisper-small.en"),
        ("whisper-tiny", "openai/whisper-tiny"),
        ("turbo", "openai/whisper-large-v3-turbo"),
        ("large-v3@main", "openai/whisper-large-v3"),
        ("parakeet", PARAKEET),
        ("granite", GRANITE),
        ("Someone/Small", "Someone/Small"),
    ],
)
def test_short_names(typed, name):
    assert plain_name(typed) == name


def test_only_a_folder_with_a_model_hides_a_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small").mkdir()
    assert plain_name("small") == "openai/whisper-small"
    for name in ("small/checkpoint-500", "whisper-base"):
        (tmp_path / name).mkdir()
    assert (plain_name("small"), plain_name("whisper-base")) == ("small", "whisper-base")


@pytest.mark.parametrize(("typed", "meant"), [("parakete", "parakeet"), ("largev3", "large-v3")])
def test_a_misspelt_name_gets_a_suggestion(typed, meant):
    with pytest.raises(ModelLoadError, match=f"Did you mean '{meant}'"):
        find_checkpoint(typed)
    with pytest.raises(UnknownModel, match=f"Did you mean '{meant}'"):
        Names(Settings(device="cpu")).find(typed)


def test_a_request_may_use_a_short_name_for_what_is_served():
    auto, base = Names(Settings(device="cpu")), Names(Settings(model="base"))
    assert [auto.find(n).model for n in ("small", "parakeet")] == ["openai/whisper-small", PARAKEET]
    assert base.find("openai/whisper-base") == base.find("base") == base.find("")
    with pytest.raises(UnknownModel):
        base.find("parakeet")


@pytest.mark.model
def test_the_list_says_what_is_on_disk(checkpoint, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setitem(CATALOGUE, "absent", CATALOGUE["tiny"]._replace(name="nobody/absent"))
    assert main(["models"]) == 0
    rows = {line.partition(" ")[0]: line.split() for line in capsys.readouterr().out.splitlines()}
    assert rows["tiny"][-2:] == ["yes", "openai/whisper-tiny"] and rows["absent"][-2] == "no"
