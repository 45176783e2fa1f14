import json
from pathlib import Path

import pytest

from tests.support.server import run

COMMAND = ["in/a/x.wav", "-o", "out", "-f", "txt,srt,json,jsonl"]
RESULT = Path("out/x.wav.json")


def correct(**changes):
    body = json.loads(RESULT.read_text())
    body["segments"][0].update(changes)
    RESULT.write_text(json.dumps(body, indent=2))
    return RESULT.read_text()


@pytest.fixture
def done(archive, batch):
    batch(*COMMAND)


def test_an_edit_remakes_the_other_formats_and_is_kept(done, batch, stand_in):
    before = stand_in.metric("asr_audio_seconds_total")
    for name in ("Ann", "Bea"):
        edit = correct(text=f"The garden of {name} has many flowers.", speaker=name)
        assert "your corrections" in batch(*COMMAND, "--prompt", "Hi.", status=1).stderr
        assert "1 remade" in batch(*COMMAND).stderr
        for file in ("x.wav.txt", "x.wav.srt", "transcripts.jsonl"):
            assert f"of {name}" in Path("out", file).read_text()
    assert "1 already done" in batch(*COMMAND).stderr
    assert "your corrections" in batch(*COMMAND, "--language", "en", status=1).stderr
    assert RESULT.read_text() == edit and stand_in.metric("asr_audio_seconds_total") == before
    batch(*COMMAND, "--overwrite")
    assert "Bea" not in RESULT.read_text() + Path("out/x.wav.txt").read_text()


def test_a_broken_edit_changes_nothing(done, batch):
    text = Path("out/x.wav.txt").read_text()
    RESULT.write_text(broken := correct().replace('"duration"', 'duration"'))
    assert "out/x.wav.json, line " in batch(*COMMAND, status=1).stderr
    assert (RESULT.read_text(), Path("out/x.wav.txt").read_text()) == (broken, text)


def test_render_needs_no_model(done):
    correct(speaker="A", text="The garden behind the old house has many yellow flowers.")
    flags = ["--rename", "A=Zoë", "--replacements", "old house=manor", "--max-line-width", "80"]
    printed = run("render", RESULT, "-f", "srt", *flags, variables={"HF_HUB_CACHE": "/none"}).stdout
    assert "\nZoë: The garden behind the manor has many yellow flowers.\n" in printed
    assert "has no speaker 'B'" in run("render", RESULT, "--rename", "B=x").stderr
    assert run("render", "out", "-o", "out", "-f", "md,json").returncode == 1  # it holds an edit
    assert run("render", "out", "-o", "new", "-f", "md,tsv").returncode == 0
    assert Path("new/x.wav.md").read_text().startswith("**A**")


def test_replacements_are_a_flag_and_a_field(archive, batch, server):
    assert (
        "the manor has"
        in batch("in/a/x.wav", "--replacements", "old house=manor", on=server).stdout
    )
    clip = (archive / "a/x.wav").read_bytes()
    answer = server.post(clip, model="garden-centre", **{"replacements[house]": "[redacted]"})
    assert "[redacted] has many SunBloom" in answer.json()["text"]
    growing = {"The": "0 0"} | {str(n): f"{n + 1} {n + 1}" for n in range(40)}
    for bad in ("a=b", '{"": "b"}', '{"a": 1}', json.dumps(growing)):
        assert server.post(clip, replacements=bad).json()["error"]["param"] == "replacements"
