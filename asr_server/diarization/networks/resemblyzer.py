"""Resemblyzer's voice encoder: an LSTM that was trained on clips of 1.6 s."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from asr_server.audio.spectra import HANN, WINDOW, power, slaney_filters
from asr_server.audio.window import Samples
from asr_server.models.checkpoints.pickles import read_pickle
from asr_server.models.graphs.graph import Graph
from asr_server.models.graphs.sessions import Session

_BANDS, _WIDTH, _LAYERS = 40, 256, 3
_LEVEL = 10 ** (-30 / 20)  # its features are not logarithms, so loudness matters
_FRAMES = 160


class Resemblyzer:
    width = _WIDTH

    def __init__(self, file: Path, threads: int) -> None:
        state, graph = read_pickle(file)["model_state"], Graph()
        x = graph.input("frames", None, None, _BANDS)
        for layer in range(_LAYERS):
            inward, recurrent, *biases = (
                _in_onnx_order(state[f"lstm.{name}_l{layer}"])
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            x = graph.op("LSTM", x, inward, recurrent, np.hstack(biases), hidden_size=_WIDTH)
            x = graph.op("Squeeze", x, [1])
        x = graph.linear(graph.op("Gather", x, -1), state["linear.weight"], state["linear.bias"])
        embeddings = graph.op("LpNormalization", graph.op("Relu", x))
        self._session = Session(graph.serialised(embeddings=embeddings), threads)

    def __call__(self, clips: Sequence[Samples]) -> Samples:
        """Samples, to (clips, 256). Each is the mean over stretches of the trained length."""
        stretches = list(map(_stretches, clips))
        [embeddings] = self._session.run(frames=np.hstack(stretches))
        ends = list(accumulate(each.shape[1] for each in stretches))
        return np.stack([own.mean(axis=0) for own in np.split(embeddings, ends[:-1])])


def _stretches(clip: Samples) -> Samples:
    """(_FRAMES, stretches, _BANDS). A short clip is repeated."""
    levelled = clip * _LEVEL / max(float(np.sqrt(np.square(clip).mean())), 1e-6)
    spectra = power(np.pad(levelled, WINDOW // 2, "reflect"), HANN, WINDOW)
    frames = spectra @ slaney_filters(_BANDS, WINDOW)
    starts = np.linspace(len(frames) - _FRAMES, 0, -(-len(frames) // _FRAMES)).astype(int)
    return np.asarray(frames[(np.arange(_FRAMES)[:, None] + starts) % len(frames)])


def _in_onnx_order(gates: Samples) -> Samples:
    """torch's four gates in ONNX's order, for one direction."""
    opening, forget, cell, output = np.split(gates, 4)
    return np.concatenate([opening, output, forget, cell])[None]
