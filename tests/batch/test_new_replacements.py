"""A replacement that is added to a finished archive is applied to its saved JSON."""

from pathlib import Path

import pytest

from asr_server.batch.recipe import Identity
from tests.batch.stand_in import StandIn, files, recording

OUT = ["transcribe", "in", "-o", "out", "-f", "txt,srt,json,jsonl"]
FIRST, SECOND = ["--replacements", "Morgen=Tag"], ["--replacements", "guten Tag=hallo"]


@pytest.fixture(autouse=True)
def german(command):
    recording("in/a.wav")


@pytest.mark.parametrize("more", [[], ["--word-times", "--include", "logprobs"]])
def test_the_outputs_are_those_of_a_new_transcription(command, more):
    command(*OUT, *more)
    for flags in ([*more, *FIRST], [*more, *FIRST, *SECOND]):
        assert command(*OUT, *flags, "--dry-run").startswith("remake")
        printed = command(*OUT, *flags)
        assert "1 remade" in printed and "Replaced out/a.wav.srt" in printed and not command.heard
        assert "1 already done" in command(*OUT, *flags)
        assert "1 transcribed" in command(*OUT, *flags, "-o", "fresh")
        assert files("out") == files("fresh")
        for path in Path("fresh").iterdir():
            path.unlink()
    assert files("out")["a.wav.txt"].startswith("hallo ")


def test_a_replacement_is_never_applied_twice(command):
    command(*OUT)
    longer = ["--replacements", "Morgen=Morgen früh"]
    for formats in ("txt", "srt", "jsonl", "vtt", "txt,jsonl"):
        command(*OUT[:4], "-f", formats, *longer)
        assert not command.heard
    assert all("früh" in text and "früh früh" not in text for text in files("out").values())


def test_each_language_beside_a_film_is_remade(command):
    beside = ["transcribe", "in", "--beside", "-f", "srt,json"]
    command(*beside), command(*beside, "--translate")
    for flags in ([], ["--translate"]):
        assert "1 remade" in command(*beside, *flags, *FIRST)
    assert (
        "Tag transcribe" in files("in")["a.de.srt"] and "Tag translate" in files("in")["a.en.srt"]
    )


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--replacements", "Morgen=Abend"],
        [*SECOND, *FIRST],
        [*FIRST, *SECOND, "--prompt", "Hallo"],
        [*FIRST, *SECOND, "--include", "logprobs"],
    ],
)
def test_any_other_change_transcribes_again(command, flags):
    command(*OUT, *FIRST)
    assert "1 transcribed" in command(*OUT, *flags)


def test_so_does_a_changed_recording_or_a_preset(command, monkeypatch):
    command(*OUT)
    recording("in/a.wav", "de schönen Morgen")
    assert "1 transcribed" in command(*OUT, *FIRST)
    monkeypatch.setattr(StandIn, "identity", lambda _: Identity("stand-in", extras=("preset",)))
    command(*OUT)
    assert "1 transcribed" in command(*OUT, *FIRST)


def test_another_default_model_does_not_claim_the_text(command, monkeypatch):
    def run(*flags, **model):
        monkeypatch.setattr(StandIn, "identity", lambda _: Identity(**model))
        return command(*OUT, *flags)

    run(revision="old", automatic=True)
    assert "1 remade" in run(*FIRST, revision="new", automatic=True)
    assert "1 already done" in run(*FIRST, revision="new", automatic=True)
    assert "1 transcribed" in run(*FIRST, revision="new")


def test_edits_are_kept(command):
    command(*OUT)
    Path("out/a.wav.txt").write_text("mine")
    assert "was edited" in command(*OUT, *FIRST, status=1) and files("out")["a.wav.txt"] == "mine"
    result = Path("out/a.wav.json")
    result.write_text(result.read_text().replace('"guten Tag', '"gute Nacht'))
    before = files("out")
    assert "your corrections" in command(*OUT, *FIRST, *SECOND, status=1)
    assert all(files("out")[name] == before[name] for name in ("a.wav.json", "a.wav.srt"))
