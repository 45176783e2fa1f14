"""Output folders that the released batch command wrote."""

import json
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from asr_server import settings
from asr_server.cli.main import main
from asr_server.models.checkpoints import hub
from asr_server.transcripts.formats import bodies, stored
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import render
from tests.support.server import MODEL, run

REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"  # of the model that wrote `out`
COMMAND = ["transcribe", "in", "-o", "out", "--model", f"{MODEL}@{REVISION}", "--language", "en"]
MANY_OPTIONS = shlex.split(
    "-f txt,srt,vtt,md,tsv,json --language en-GB --quality fast --prompt Hello. --keywords garden "
    "--replacements house=manor --speakers 1 --known-speaker-names Al --speaker-model resemblyzer "
    "--word-times --include logprobs --max-line-width 30 --min-cue-seconds 2"
)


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
    after = outputs()
    old, new = (files.pop("transcripts.jsonl").splitlines() for files in (before, after))
    assert after == before
    for old_row, new_row in zip(map(json.loads, old), map(json.loads, new), strict=True):
        assert old_row.items() <= new_row.items()


def test_a_new_replacement_is_applied_to_the_stored_json():
    flags = ["-f", "txt,srt,json,jsonl", "--replacements", "garden=orchard"]
    assert "0 transcribed, 2 remade" in run(*COMMAND, *flags).stderr
    assert all(b"orchard" in text for name, text in outputs().items() if "station" not in name)
    assert "0 transcribed, 2 already done" in run(*COMMAND, *flags).stderr


def test_the_stored_json_opens_whole():
    for path in Path("out").glob("*.json"):
        transcript = stored.transcript_of(bodies.Verbose.model_validate_json(path.read_text()))
        assert render(transcript, "verbose_json", Layout()) == path.read_text()


def test_another_default_model_redoes_nothing(monkeypatch, capsys):
    monkeypatch.setattr(settings, "CPU_MODEL", MODEL)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    command = ["transcribe", "in/garden.opus", "-o", "out-default", "--device", "cpu", "--dry-run"]
    assert main(command) == 0 and capsys.readouterr().out.startswith("skip")
    assert main([*command, "--model", MODEL]) == 0
    assert capsys.readouterr().out.startswith("transcribe")
    assert main([*command, "--revision", REVISION]) == 0
    assert capsys.readouterr().out.startswith("transcribe")


def test_a_new_default_model_is_not_fetched_for_a_finished_archive(monkeypatch):
    monkeypatch.setattr(settings, "CPU_MODEL", "asr-server/never-fetched")
    monkeypatch.setattr(hub, "fetch", lambda *_: pytest.fail("It was fetched"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert main(["transcribe", "in/garden.opus", "-o", "out-default", "--device", "cpu"]) == 0


def test_rows_of_that_release_are_kept_or_replaced_and_never_doubled(monkeypatch):
    before = Path("out/transcripts.jsonl").read_text().splitlines()
    monkeypatch.chdir("in")
    run("transcribe", "station.opus", "-o", "../out", *COMMAND[4:], "-f", "jsonl")
    garden, station = Path("../out/transcripts.jsonl").read_text().splitlines()
    assert garden == before[0] and json.loads(station)["path"] == "station.opus"


def test_an_archive_with_many_options_stays_finished():
    def files():
        return {path.name: path.read_bytes() for path in Path("out-options").glob("[!.]*")}

    before, flags = files(), ["-o", "out-options", "--model", f"{MODEL}@{REVISION}", *MANY_OPTIONS]
    assert "0 transcribed, 2 already done" in run("transcribe", "in", *flags).stderr
    for path in Path("out-options").glob("garden.opus.[!j]*"):
        path.unlink()
    assert "0 transcribed, 1 remade" in run("transcribe", "in", *flags).stderr
    assert files() == before
