"""The encoder on a CPU: ONNX Runtime, in int8, with short clips packed together."""

import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import numpy as np

from asr_server.audio.window import Samples
from asr_server.models.conformer.config import Config
from asr_server.models.conformer.features import features
from asr_server.models.conformer.packing import layouts
from asr_server.models.graphs.sessions import Session
from asr_server.system import machine

FRAMES_IN_A_ROW = 8  # of Parakeet's features
# Its subsampling takes 3 MB for each second, so it is done in parts that stay in the CPU's cache.
SUBSAMPLED_ROWS = 32


def weight_bits() -> int:
    """Without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights would overflow."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return 7 if is_x86 and not machine.cpu_flags() & {"avx512_vnni", "avx_vnni"} else 8


class OnnxEncoder:
    engine, device = "onnxruntime", "cpu"

    def __init__(self, folder: Path, config: Config, threads: int, is_int8: bool = True) -> None:
        self._config, self.dtype = config, "int8" if is_int8 else "float32"
        with ThreadPoolExecutor() as loaders:  # each lays out its weights on one core
            self._first, self._second = loaders.map(
                lambda name: Session(folder / f"{name}.onnx", threads), ("first", "second")
            )

    def encode(self, clips: Sequence[Samples], stops_early: bool = False) -> list[Samples]:
        inputs = [features(clip, self._config) for clip in clips]
        inputs = inputs if self._config.is_granite else list(map(self._subsampled, inputs))
        indices, lengths = layouts(list(map(len, inputs)), self._config)
        if not self._config.is_granite:
            [output] = self._second.run(rows=np.concatenate(inputs), **indices)
        else:
            rows, output = self._first.run(features=np.concatenate(inputs), **indices)
            if not stops_early:
                [output] = self._second.run(rows=rows, scores=output, **indices)
        return np.split(output, list(accumulate(lengths))[:-1])

    def release_memory(self) -> None:
        """The runtime keeps what one pack needs, which is little."""

    def _subsampled(self, frames: Samples) -> Samples:
        """A row sees its own frames and those of the row before, so parts overlap by a row."""
        parts, size = [], SUBSAMPLED_ROWS * FRAMES_IN_A_ROW
        for start in range(0, len(frames), size):
            overlap = min(start, FRAMES_IN_A_ROW)
            [rows] = self._first.run(features=frames[start - overlap : start + size])
            parts.append(rows[overlap // FRAMES_IN_A_ROW :])
        return np.concatenate(parts)
