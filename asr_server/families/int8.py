"""An encoder's linear maps in 8-bit integers: twice the rate of float32 on a CPU.

Rounding the inputs as they are ruins Whisper, since a few channels are huge whatever the audio.
So each channel's mean moves into the bias, and half of its spread into the weights.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.families.kernels import Linear

_LARGEST_WEIGHT = 63  # 7 bits: without VNNI, pairs of products are summed in 16


def is_possible(device: torch.device, dtype: torch.dtype) -> bool:
    x86 = torch.backends.quantized.engine in ("x86", "fbgemm")
    return x86 and device.type == "cpu" and dtype == torch.float32


class Int8Linear(nn.Module):
    def __init__(self, linear: Linear, inputs: Tensor | None) -> None:
        """`inputs` is a sample, (rows, width). With none, the channels are left as they are."""
        super().__init__()
        weight = linear.plain_weight()
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.data
        self._levelling: tuple[Tensor, Tensor] | None = None
        if inputs is not None:
            mean, spread = inputs.mean(0), inputs.std(0)
            # A channel that is quiet in the calibration sound may be loud in speech.
            spread = spread.clamp(min=0.3 * float(spread.median()) + 1e-6)
            share = (spread / weight.square().mean(0).sqrt().clamp(min=1e-4)).sqrt()
            self._bias, weight = self._bias + weight @ mean, weight * share
            self._levelling = (-mean / share, 1 / share)
        steps = weight.abs().amax(1).clamp(min=1e-8) / _LARGEST_WEIGHT
        with warnings.catch_warnings(action="ignore"):  # deprecated, and torch is pinned
            zeros = torch.zeros(len(weight), dtype=torch.long)
            rounded = torch.quantize_per_channel(weight, steps, zeros, 0, torch.qint8)
        self._packed = torch.ops.quantized.linear_prepack(rounded, None)

    def forward(self, x: Tensor, activation: str = "none", add: Tensor | None = None) -> Tensor:
        if self._levelling:
            x = torch.addcmul(self._levelling[0], x, self._levelling[1])
        # The kernel has one scale for all rows, so each row is first brought to the same range.
        scale = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_(min=1e-6)
        x = x.div_(scale) if self._levelling else x / scale
        y: Tensor = torch.ops.quantized.linear_dynamic(x, self._packed, False)
        torch.addcmul(self._bias, y, scale, out=y)
        y = y if activation == "none" else getattr(F, activation)(y)
        return y if add is None else y.add_(add)


@torch.inference_mode()
def quantize(network: nn.Module, exercise: Callable[[], object], sparse: str) -> None:
    """`exercise` runs the network once. Maps named `sparse` are not calibrated.

    Their inputs vary too much from one sound to another.
    """
    made: dict[nn.Module, Int8Linear] = {}
    linears = {m: name for name, m in network.named_modules() if isinstance(m, Linear)}

    def convert(linear: Linear, arguments: tuple[Tensor, ...]) -> None:
        sample = None if linears[linear].endswith(sparse) else arguments[0].flatten(0, -2)
        made[linear] = Int8Linear(linear, sample)

    for linear in linears:
        linear.register_forward_pre_hook(convert)
    exercise()
    for linear, name in linears.items():
        network.set_submodule(name, made[linear])
