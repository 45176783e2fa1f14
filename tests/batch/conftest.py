import subprocess

import pytest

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
