"""A device that takes a stated time for each pass and computes nothing, behind the real server.

`python -m benchmarks.simulated` is the asr-server command with this family added. A checkpoint is a
folder from `checkpoint`, where the worker also keeps its counts.
"""

import json
from pathlib import Path

COUNTS = "counts.json"


def checkpoint(folder: Path, encoding_ms: float, step_ms: float, slots: int) -> Path:
    """`encoding_ms` is for each window, and `step_ms` for a step of the whole batch."""
    config = {"encoding_ms": encoding_ms, "step_ms": step_ms, "slots": slots}
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "simulated"}))
    (folder / "model.safetensors").touch()
    return folder
