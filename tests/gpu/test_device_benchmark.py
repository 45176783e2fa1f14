"""The command that people with a GPU are asked to run."""

import subprocess
import sys

import pytest

# Of our own requirements, a machine with torch and transformers alone lacks these.
ABSENT = ["av", "fastapi", "langcodes", "onnxruntime", "pydantic", "rapidfuzz", "sentencex"]
ABSENT += ["torchaudio", "vllm", "wcwidth"]
MAIN = f"""import sys; sys.modules |= dict.fromkeys({ABSENT})
from benchmarks.device import main; raise SystemExit(main())"""


@pytest.mark.model
def test_it_needs_only_torch_and_transformers():
    flags = ["--device=cpu", "--layers=1", "--seconds=1", "--batch=1", "--rounds=1"]
    done = subprocess.run([sys.executable, "-c", MAIN, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\nok ") == 6
