"""Output folders that the released batch command wrote."""

import shutil
from pathlib import Path

import pytest

from tests.support.server import MODEL, run

REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"  # of the model that wrote `out`
COMMAND = ["transcribe", "in", "-o", "out", "--model", f"{MODEL}@{REVISION}", "--language", "en"]


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("archive"), tmp_path / "archive"))


def outputs():
    return {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")}


def test_a_rerun_transcribes_nothing_and_changes_nothing():
    before = outputs()
    assert "0 transcribed, 2 already done" in run(*COMMAND, "-f", "txt,srt,json,jsonl").stderr
    assert outputs() == before


def test_the_other_formats_are_remade_from_the_stored_json():
    before = outputs()
    for name in ("garden.opus.txt", "garden.opus.srt", "transcripts.jsonl"):
        Path("out", name).unlink()
    assert "0 transcribed, 1 remade" in run(*COMMAND, "-f", "txt,srt,json,jsonl").stderr
    assert outputs() == before
