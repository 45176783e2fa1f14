"""CAM++, the speaker embedding model of 3D-Speaker (Wang and others, 2023).

Clips are laid end to end, with zeros between them, so that short ones still fill a matrix. Each
gets the embedding that it would get alone.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asr_server.audio.spectra import kaldi_levels
from asr_server.audio.window import Samples
from asr_server.models.checkpoints.pickles import read_pickle
from asr_server.models.graphs.graph import Graph
from asr_server.models.graphs.sessions import Session

_BANDS = 80
_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers and dilation
_GAP = 4  # frames between clips: as far as any convolution reaches
_SEGMENT = 100  # rows over which the local context is averaged


class CamPlusPlus:
    width = 192

    def __init__(self, file: Path, threads: int) -> None:
        self._session = Session(_Export(read_pickle(file)).serialised(), threads)

    def __call__(self, clips: Sequence[Samples]) -> Samples:
        """Samples within ±1, to (clips, 192)."""
        features = [kaldi_levels(clip, _BANDS) for clip in clips]
        [embeddings] = self._session.run(**_packed([f - f.mean(axis=0) for f in features]))
        return np.asarray(embeddings[0].T)


def _packed(features: Sequence[Samples]) -> dict[str, NDArray[Any]]:
    """The graph's inputs. A frame is 10 ms, and a row of the later layers is two frames."""

    def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.vstack([np.pad(part, [(0, len(part) % 2 + _GAP), (0, 0)]) for part in parts])

    numbers = [np.arange(len(frames))[:, None] for frames in features]
    clips = joined([np.full_like(own, clip) for clip, own in enumerate(numbers, 1)])  # 0 in a gap
    rows = np.hstack([clips, joined(numbers) // (2 * _SEGMENT)])[::2]  # each one's clip and segment
    # A context is shared by the rows of one segment of one clip.
    contexts, context_of_row = np.unique(rows, axis=0, return_inverse=True)
    in_clip, in_segment = (rows[:, [n]] == contexts[:, n] for n in (0, 1))
    members = rows[:, :1] == np.arange(1, len(features) + 1)
    matrices = {
        "frames": joined(features).T[None, None],
        "frame_mask": clips[:, 0] > 0,
        "row_mask": rows[:, 0] > 0,
        "to_contexts": _means(in_clip) + _means(in_clip & in_segment),
        "to_means": _means(members),
        "to_rows": members.T,
        "to_variances": members / (members.sum(axis=0) - 1),
    }
    floats = {name: matrix.astype(np.float32) for name, matrix in matrices.items()}
    return floats | {"context_of_row": context_of_row.ravel().astype(np.int64)}


def _means(members: NDArray[np.bool_]) -> NDArray[Any]:
    """A matrix that averages the rows that each column of `members` marks."""
    return np.asarray(members / members.sum(axis=0))


class _Export:
    """Writes the graph. After the head, values are (1, channels, rows)."""

    def __init__(self, state: Mapping[str, Samples]) -> None:
        self._state, self._graph = state, Graph()
        self._op = self._graph.op

    def serialised(self) -> bytes:
        x = self._convolved(self._head(), "xvector.tdnn.linear", strides=[2], pads=[2, 2])
        x = self._activated(x, "xvector.tdnn.nonlinear")
        for block, (layers, dilation) in enumerate(_BLOCKS, 1):
            for layer in range(1, layers + 1):  # each reads the outputs of all those before it
                new = self._layer(x, f"xvector.block{block}.tdnnd{layer}", dilation)
                x = self._op("Concat", x, new, axis=1)
            x = self._activated(x, f"xvector.transit{block}.nonlinear")
            x = self._convolved(x, f"xvector.transit{block}.linear")
        x = self._activated(x, "xvector.out_nonlinear")
        mean = self._times(x, "to_means")
        offsets = self._op("Sub", x, self._times(mean, "to_rows"))
        deviation = self._op("Sqrt", self._times(self._op("Mul", offsets, offsets), "to_variances"))
        x = self._convolved(self._op("Concat", mean, deviation, axis=1), "xvector.dense.linear")
        x = self._normalised(x, "xvector.dense.nonlinear.batchnorm")
        return self._graph.serialised(embeddings=x)

    def _head(self) -> str:
        """Convolutions over frequency and time."""

        def convolved(x: str, layer: str, norm: str, stride: int = 1, pad: int = 1) -> str:
            x = self._convolved(x, f"head.{layer}", strides=[stride, 1], pads=[pad] * 4)
            return self._normalised(x, f"head.{norm}")

        def activated(x: str) -> str:
            return self._op("Mul", self._op("Relu", x), self._graph.input("frame_mask", None))

        x = activated(convolved(self._graph.input("frames", 1, 1, _BANDS, None), "conv1", "bn1"))
        for block in ("layer1.0", "layer1.1", "layer2.0", "layer2.1"):
            stride = 2 if block.endswith("0") else 1
            inner = activated(convolved(x, f"{block}.conv1", f"{block}.bn1", stride))
            if stride > 1:
                x = convolved(x, f"{block}.shortcut.0", f"{block}.shortcut.1", stride, pad=0)
            x = activated(self._op("Add", convolved(inner, f"{block}.conv2", f"{block}.bn2"), x))
        x = activated(convolved(x, "conv2", "bn2", stride=2))
        return self._op("Reshape", x, [1, self._state["xvector.tdnn.linear.weight"].shape[1], -1])

    def _layer(self, x: str, name: str, dilation: int) -> str:
        x = self._convolved(self._activated(x, f"{name}.nonlinear1"), f"{name}.linear1")
        x = self._activated(x, f"{name}.nonlinear2")
        x, name = self._op("Mul", x, self._graph.input("row_mask", None)), f"{name}.cam_layer"
        local = self._convolved(
            x, f"{name}.linear_local", dilations=[dilation], pads=[dilation] * 2
        )
        context = self._op(
            "Relu", self._convolved(self._times(x, "to_contexts"), f"{name}.linear1")
        )
        gates = self._op("Sigmoid", self._convolved(context, f"{name}.linear2"))
        own = self._graph.input("context_of_row", None, dtype=np.int64)
        return self._op("Mul", local, self._op("Gather", gates, own, axis=2))

    def _times(self, x: str, matrix: str) -> str:
        return self._op("MatMul", x, self._graph.input(matrix, None, None))

    def _convolved(self, x: str, name: str, **attributes: Any) -> str:
        weight, bias = self._state[f"{name}.weight"], self._state.get(f"{name}.bias")
        return self._op("Conv", x, weight, *([] if bias is None else [bias]), **attributes)

    def _activated(self, x: str, name: str) -> str:
        return self._op("Relu", self._normalised(x, f"{name}.batchnorm"))

    def _normalised(self, x: str, name: str) -> str:
        mean, variance = (self._state[f"{name}.running_{kind}"] for kind in ("mean", "var"))
        scale = self._state.get(f"{name}.weight", np.ones_like(mean))
        shift = self._state.get(f"{name}.bias", np.zeros_like(mean))
        return self._op("BatchNormalization", x, scale, shift, mean, variance)
