import signal
import subprocess

import pytest

from asr_server.cli import align, transcribe
from asr_server.cli.main import main
from asr_server.system import logs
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
    return tmp_path / "in"


@pytest.fixture
def batch(server):
    """The real command, on the shared server, which spares each run a model's start."""

    def batch(*arguments, status=0, **options) -> subprocess.CompletedProcess:
        result = run("transcribe", *arguments, "--server", server.url, **options)
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result

    return batch


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Any command, in this process and in an empty folder, with a stand-in for the model."""

    def backend(arguments, settings, translate, fetch):
        return StandIn(heard)

    def command(*arguments, status=0) -> str:
        heard.clear()
        found, printed = main(list(arguments)), "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    command.heard = heard = []  # the recordings that the last command transcribed
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logs, "configure", lambda *_: None)
    monkeypatch.setattr(transcribe, "lock_folder", lambda _: None)  # only an exit releases it
    for module in (transcribe, align):
        monkeypatch.setattr(module, "local_backend", backend)
    return command
