import os
import signal
import subprocess
from pathlib import Path

import pytest

from asr_server.cli import align, transcribe
from asr_server.cli.main import main
from asr_server.system import logs, portable
from tests.batch.stand_in import StandIn
from tests.support.media import encode, wav
from tests.support.server import run
from tests.support.speech import SENTENCES, say

NAMES = ["a/x.wav", "b/x.wav", "a/x.mp3", "a/x.WAV"]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """`in/`, in the working folder, with a sentence under each of four names that could collide."""
    monkeypatch.chdir(tmp_path)
    for name, sentence in zip(NAMES, SENTENCES, strict=False):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        mp3 = name.endswith("mp3")
        path.write_bytes(
            encode(say(sentence), format="mp3", codec="mp3") if mp3 else wav(say(sentence))
        )
        os.utime(path, (1e9, 1e9))  # or a run would wait to see whether it grows
    return tmp_path / "in"


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    """Let `main` run in this process, and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logs, "configure", lambda *_: None)
    monkeypatch.setattr(portable, "try_lock", lambda _: True)  # only an exit releases a lock


@pytest.fixture
def batch(stand_in, in_process, capsys):
    """`transcribe --server`. With any of `subprocess.run`'s options, it gets a process."""

    def batch(*arguments, status=0, on=stand_in, **options) -> subprocess.CompletedProcess:
        arguments = ["transcribe", *map(str, arguments), "--server", on.url]
        if options:
            result = run(*arguments, **options)
        else:
            result = subprocess.CompletedProcess(arguments, main(arguments), *capsys.readouterr())
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result

    return batch


@pytest.fixture
def text_of(stand_in):
    """What the stand-in writes for a recording, as a txt file has it."""
    return lambda path: stand_in.post(Path(path).read_bytes(), response_format="text").text


@pytest.fixture
def command(in_process, monkeypatch, capsys):
    """Any command, in this process and in an empty folder, with a stand-in for the model."""

    def backend(arguments, settings, translate, fetch):
        return StandIn(heard)

    def command(*arguments, status=0) -> str:
        heard.clear()
        found, printed = main(list(arguments)), "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    command.heard = heard = []  # the recordings that the last command transcribed
    for module in (transcribe, align):
        monkeypatch.setattr(module, "local_backend", backend)
        monkeypatch.setattr(module, "refusal_of", lambda *_: None)  # its recordings are text
    return command
