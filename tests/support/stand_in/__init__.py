"""A model at the seam that needs no runtime, for tests that never judge the text.

`python -m tests.support.stand_in` is the asr-server command with this family added, and this folder
is its checkpoint. A request's keywords set its pace: see `SLOW` and `HOLD`.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
FAMILY = f"{__name__}.card"

SLOW = "slow"  # each window takes a while, so that work can be caught in progress
HOLD = "hold"  # a window that starts after the first minute never ends, unless it is cancelled
FOREIGN = "foreign"  # the first minute is German, where all else is English


def register():
    from asr_server.models import registry

    registry.FAMILIES += (FAMILY,)


def another(folder, script=(), translates=True, hangs=False):
    """Write a checkpoint. It recites its `script`, a line an utterance.

    One that `hangs` does not finish loading until the file of that name is removed.
    """
    config = {"model_type": "stand-in", "script": script, "translates": translates}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").touch()
    if hangs:
        (folder / "hangs").touch()
    return folder
