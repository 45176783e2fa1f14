"""Silero VAD's network, with each convolution as one product over all frames.

In the published graph, a convolution goes through the frames one by one, four columns at a time.
That takes three times as long.
"""

from pathlib import Path

import numpy as np
import onnx

from asr_server.audio.window import Samples
from asr_server.models.graphs.graph import Graph

_COLUMNS, _SPAN, _HOP, _BINS = 4, 256, 128, 129  # of a frame's spectrum
_STRIDES = (1, 2, 2, 1)


def graph(published_file: Path) -> bytes:
    """From `input`, of (frames, 576), and the state `h` and `c`, to probabilities and the state."""
    published = onnx.load(published_file).graph
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in published.initializer}
    [recurrent] = (node.input[1:4] for node in published.node if node.op_type == "LSTM")
    g = Graph()
    x, columns = _spectrum(g, weights["stft.forward_basis_buffer"][:, 0]), _COLUMNS
    for number, stride in enumerate(_STRIDES):
        weight = _unrolled(weights[f"encoder.{number}.weight"], columns, stride)
        columns = -(-columns // stride)
        x = g.op("Relu", g.linear(x, weight, np.tile(weights[f"encoder.{number}.bias"], columns)))
    state = [g.input(name, 1, 1, 128) for name in "hc"]
    inputs = (g.op("Unsqueeze", x, [1]), *map(weights.get, recurrent), "", *state)
    x, hidden, cell = g.ops("LSTM", 3, *inputs, hidden_size=128)
    x = g.op("Relu", g.op("Reshape", x, [-1, 128]))
    logits = g.linear(x, weights["output.weight"][:, :, 0], weights["output.bias"])
    return g.serialised(probabilities=g.op("Sigmoid", logits), hidden=hidden, cell=cell)


def _spectrum(g: Graph, basis: Samples) -> str:
    """(frames, columns * bins) of magnitudes."""
    padded = g.op("Pad", g.input("input", None, 576), [0, 0, 0, 64], mode="reflect")
    spans = [g.op("Slice", padded, [n * _HOP], [n * _HOP + _SPAN], [1]) for n in range(_COLUMNS)]
    x = g.op("Reshape", g.op("Concat", *spans, axis=1), [-1, _SPAN])
    parts = [g.op("MatMul", x, half.T) for half in np.split(basis, 2)]  # real and imaginary
    power = g.op("Add", *(g.op("Mul", part, part) for part in parts))
    return g.op("Reshape", g.op("Sqrt", power), [-1, _COLUMNS * _BINS])


def _unrolled(kernel: Samples, columns: int, stride: int) -> Samples:
    """A padded convolution of (outputs, inputs, 3) as a matrix over all the columns."""
    starts = range(0, columns, stride)
    matrix = np.zeros((len(starts), len(kernel), columns + 2, kernel.shape[1]), np.float32)
    for rows, start in zip(matrix, starts, strict=True):
        rows[:, start : start + 3] = kernel.transpose(0, 2, 1)
    return matrix[:, :, 1:-1].reshape(len(starts) * len(kernel), -1)
