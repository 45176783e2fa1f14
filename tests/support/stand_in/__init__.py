"""A model at the seam that needs no runtime, for tests that never judge the text.

`python -m tests.support.stand_in` is the asr-server command with this family added, and this folder
is its checkpoint.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
FAMILY = f"{__name__}.card"
