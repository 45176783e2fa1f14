"""pyannote's segmentation model, which follows up to three voices through 10 s of audio.

The weights are read from its ONNX file and run in torch, which can use a GPU.
"""

from pathlib import Path

import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn
from torch.nn import functional as F

CHUNK = 160_000  # samples
STEP, FIRST_CENTRE = 270, 495  # frame i is centred on sample STEP * i + FIRST_CENTRE
# The model's classes, as the voices that speak in each: nobody, one of three, or two of them.
_CLASSES = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1))
_HIDDEN = 128


class Segmentation:
    def __init__(self, file: Path, device: torch.device) -> None:
        graph = onnx.load(file).graph
        tensors = {t.name: torch.tensor(to_array(t)).to(device) for t in graph.initializer}

        def weights_of(operator: str) -> list[list[Tensor]]:
            nodes = (node for node in graph.node if node.op_type == operator)
            return [[tensors[name] for name in node.input if name in tensors] for node in nodes]

        self._wave_norm, *self._norms = weights_of("InstanceNormalization")
        self._filters = tensors["/sincnet/conv1d.0/Concat_2_output_0"]
        self._convolutions = weights_of("Conv")
        self._lstm = _lstm(weights_of("LSTM")).to(device)
        matrices, biases = weights_of("MatMul"), weights_of("Add")
        self._linears = [(w.T, b) for [w], [b] in zip(matrices, biases, strict=True)]
        self._classes = torch.tensor(_CLASSES, dtype=torch.float32, device=device)

    def __call__(self, chunks: Tensor) -> Tensor:
        """(batch, CHUNK) to (batch, frames, 3): the probability that each voice speaks."""
        x = _normalised(chunks[:, None], self._wave_norm)
        x = F.conv1d(x, self._filters, stride=10).abs_()
        for norm, convolution in zip(self._norms, [*self._convolutions, None], strict=True):
            x = F.leaky_relu_(_normalised(F.max_pool1d(x, 3), norm))
            x = F.conv1d(x, convolution[0], convolution[1]) if convolution else x
        x, _ = self._lstm(x.transpose(1, 2))
        *hidden, classifier = self._linears
        for linear in hidden:
            x = F.leaky_relu_(F.linear(x, *linear))
        return F.linear(x, *classifier).softmax(-1) @ self._classes


def _normalised(x: Tensor, norm: list[Tensor]) -> Tensor:
    return F.instance_norm(x, weight=norm[0], bias=norm[1])


def _lstm(layers: list[list[Tensor]]) -> nn.LSTM:
    lstm = nn.LSTM(layers[0][0].shape[-1], _HIDDEN, len(layers), True, True, bidirectional=True)
    state = {}
    for number, (inward, recurrent, biases) in enumerate(layers):
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        for name, both in zip(names, (inward, recurrent, *biases.chunk(2, 1)), strict=True):
            for suffix, tensor in zip(("", "_reverse"), both, strict=True):
                opening, output, forget, cell = tensor.chunk(4)  # ONNX's order of the gates
                state[f"{name}_l{number}{suffix}"] = torch.cat([opening, forget, cell, output])
    lstm.load_state_dict(state)
    return lstm.eval()
