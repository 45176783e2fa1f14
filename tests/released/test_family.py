import shutil

from asr_server.families import registry
from asr_server.families.checkpoint import find_checkpoint
from asr_server.settings import Settings
from asr_server.transcript import Options, text_of
from tests.released.outside_family.model import calls
from tests.support.digits import FOLDER, needs_espeak, unseen
from tests.support.worker import answer_in_process


@needs_espeak
def test_a_family_written_against_the_released_protocol_transcribes(tmp_path, monkeypatch):
    folder = shutil.copytree(FOLDER, tmp_path / "model")
    (folder / "outside.json").write_text('{"family": "outside"}')
    monkeypatch.setattr(registry, "FAMILIES", ("tests.released.outside_family",))
    settings = Settings(
        engine="transformers", dtype="float32", short_context=True, int8_encoder=True
    )
    [(text, clip)] = unseen(1)
    [outcome] = answer_in_process(
        find_checkpoint(str(folder)), settings, clip, Options(timing="segments")
    )
    assert text_of(outcome.segments) == text
    expected = {("use_int8", True), ("encode", True), ("default_prompt", None), ("align", True)}
    assert expected <= set(calls)


def test_such_a_family_may_name_its_files_as_it_likes(tmp_path):
    for name in ("params.json", "model.pt", "vad.onnx", "README.md"):
        (tmp_path / name).write_text("{}")
    first = find_checkpoint(str(tmp_path)).revision
    (tmp_path / "README.md").write_text("More words.")
    assert find_checkpoint(str(tmp_path)).revision == first
    (tmp_path / "vad.onnx").write_text("Other weights.")
    assert find_checkpoint(str(tmp_path)).revision != first
