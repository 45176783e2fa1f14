"""pyannote's segmentation model, which follows up to three voices through 10 s of audio."""

from pathlib import Path

import numpy as np

from asr_server.audio.window import Samples
from asr_server.models.graphs.sessions import Session

CHUNK = 160_000  # samples
STEP, FIRST_CENTRE = 270, 495  # frame i is centred on sample STEP * i + FIRST_CENTRE
# The model's classes, as the voices that speak in each: nobody, one of three, or two of them.
_CLASSES = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1))


class Segmentation:
    def __init__(self, file: Path, threads: int) -> None:
        self._session = Session(file, threads)

    def __call__(self, chunks: Samples) -> Samples:
        """(batch, CHUNK) to (batch, frames, 3): the probability that each voice speaks."""
        [logprobs] = self._session.run(input_values=chunks[:, None])
        return np.asarray(np.exp(logprobs) @ np.array(_CLASSES, np.float32))
