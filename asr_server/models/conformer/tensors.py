"""Read a checkpoint's tensors one at a time, in float32, with no torch."""

from pathlib import Path

import ml_dtypes  # noqa: F401  importing it teaches NumPy bfloat16
import numpy as np
from safetensors import safe_open

from asr_server.audio.window import Samples
from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.system.progress import LoggedProgress


class Tensors:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name = checkpoint.name
        self._files: dict[str, Path] = {}
        self._read: set[str] = set()
        self._progress = LoggedProgress(f"Converting {checkpoint.name}")
        checkpoint.tensor_names()  # it names a file that is damaged
        for file in checkpoint.weight_files():
            with safe_open(file, "numpy") as opened:
                self._files |= dict.fromkeys(opened.keys(), file)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> Samples:
        if name not in self:
            raise ModelLoadError(
                f"{self._name} lacks the tensor {name}. Fetch it again, or check that its config "
                "belongs to its weights."
            )
        self._read.add(name)
        self._progress.reached(len(self._read) / len(self._files))
        # A file that stayed open would keep in memory every page that had been read.
        with safe_open(self._files[name], "numpy") as opened:
            return np.asarray(opened.get_tensor(name), np.float32)

    def linear(self, name: str) -> tuple[Samples, Samples]:
        """A layer's weight as (outputs, inputs), and its bias, which is zero where it has none."""
        weight = self[f"{name}.weight"]
        has_bias = f"{name}.bias" in self
        bias = self[f"{name}.bias"] if has_bias else np.zeros(len(weight), np.float32)
        return weight.reshape(len(weight), -1), bias
