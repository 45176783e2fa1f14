import os

import pytest

from asr_server import settings
from asr_server.system import build


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Put a program on the PATH that prints the given lines, in nvidia-smi's format."""

    def install(*lines, status=0):
        program = tmp_path / "bin/nvidia-smi"
        program.parent.mkdir(exist_ok=True)
        program.write_text("#!/bin/sh\ncat <<END\n" + "\n".join(lines) + f"\nEND\nexit {status}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
        settings._cards.cache_clear()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield install
    settings._cards.cache_clear()


@pytest.fixture
def cuda_build(monkeypatch):
    monkeypatch.setattr(build, "installed_vllm", lambda: build.Build("vllm", "0.32.0", "cuda"))
