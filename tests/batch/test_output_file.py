"""`-o talk.srt`, which names one file."""

import json
from pathlib import Path

import pytest

from asr_server.cli.output_file import OutputFile
from tests.batch.stand_in import recording


@pytest.mark.parametrize("name", ["result.srt", "new/folder/Result.VTT", "a.txt", "a.json"])
def test_the_file_holds_what_would_be_printed_and_nothing_else_is_written(command, name):
    recording("a.wav")
    printed = command("transcribe", "a.wav", "-f", name.rpartition(".")[2])
    assert command("transcribe", "a.wav", "-o", name) == ""
    assert Path(name).read_text().strip() == printed.strip() and "guten Morgen" in printed
    assert {str(path) for path in Path().rglob("*") if path.is_file()} == {"a.wav", name}


def test_a_file_that_is_there_is_kept_and_no_work_is_lost(command):
    recording("a.wav"), Path("a.srt").write_text("edited")
    assert "--overwrite" in command("transcribe", "a.wav", "-o", "a.srt", status=2)
    assert not command.heard and Path("a.srt").read_text() == "edited"
    command("transcribe", "a.wav", "-o", "a.srt", "--overwrite")
    assert "guten" in Path("a.srt").read_text()


def test_a_result_that_cannot_be_saved_is_printed(command, monkeypatch):
    def write(self, text):
        raise OSError(28, "No space left on device")

    recording("a.wav"), monkeypatch.setattr(OutputFile, "write", write)
    printed = command("transcribe", "a.wav", "-o", "a.txt", status=1)
    assert "guten Morgen" in printed and "No space" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.wav", "b.wav", "-o", "a.srt"], "only one result"),
        (["a.wav", "-o", "a.srt", "-f", "txt"], "holds srt"),
        (["a.wav", "-o", "a.ass"], "ass cannot be written"),
        (["a.wav", "-o", "b.wav/a.srt"], "b.wav"),
    ],
)
def test_what_cannot_go_into_the_file_is_refused_first(command, arguments, message):
    recording("a.wav"), recording("b.wav")
    assert message in command("transcribe", *arguments, status=2) and not command.heard


@pytest.mark.parametrize(
    "place", [["-o", "there.srt"], ["--output-dir", "x.srt"], ["-o", "x.srt/"]]
)
def test_a_folder_may_have_such_a_name(command, place):
    recording("a.wav"), Path("there.srt").mkdir()
    command("transcribe", "a.wav", *place)
    assert Path(place[1], "a.wav.txt").exists()


def test_render_and_align_take_a_file_too(command):
    recording("a.wav"), Path("script.txt").write_text("guten Morgen")
    command("transcribe", "a.wav", "-o", "a.json")
    command("render", "a.json", "-o", "a.vtt")
    command("align", "a.wav", "script.txt", "-o", "aligned.json")
    assert Path("a.vtt").read_text().startswith("WEBVTT")
    assert json.loads(Path("aligned.json").read_text())["text"] == "guten Morgen"
