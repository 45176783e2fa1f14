"""An encoder's linear maps in 8-bit integers: up to twice the rate of float32 on a CPU.

Rounding the inputs as they are ruins Whisper, since a few channels are huge whatever the audio.
So each channel's mean moves into the bias, and half of its spread into the weights.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.models.tokens.layers.kernels import Linear

_LARGEST_WEIGHT = 63  # 7 bits: without VNNI, pairs of products are summed in 16


def is_possible(device: torch.device, dtype: torch.dtype) -> bool:
    x86 = torch.backends.quantized.engine in ("x86", "fbgemm")
    return (
        x86
        and torch.backends.mkldnn.is_available()
        and device.type == "cpu"
        and dtype == torch.float32
    )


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
        self._steps = weight.abs().amax(1).clamp(min=1e-8) / _LARGEST_WEIGHT
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        rounded = (weight / self._steps[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, [512, weight.shape[1]])

    def forward(self, x: Tensor, activation: str = "none", add: Tensor | None = None) -> Tensor:
        if x.ndim == 3 and len(x) > 1:  # a clip's rounding must not depend on the others
            y = torch.cat([self(clip, activation) for clip in x.split(1)])
        elif self._levelling:
            x = torch.addcmul(self._levelling[0], x, self._levelling[1])
            y = self._product(x, self._bias, activation)
        else:
            # A few rows are huge, and the kernel has one scale. So each is brought to one range.
            scale = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True))
            y = self._product(x / scale.clamp_(min=1e-6), None, "none")
            torch.addcmul(self._bias, y, scale, out=y)
            y = y if activation == "none" else getattr(F, activation)(y)
        return y if add is None else y.add_(add)

    def _product(self, x: Tensor, bias: Tensor | None, activation: str) -> Tensor:
        """The quantised product. It overwrites `x`."""
        low, high = map(float, x.aminmax())
        if not math.isfinite(high - low):
            return x.new_full((*x.shape[:-1], len(self._steps)), math.nan)
        low, high = min(low, 0), max(high, 1e-6)
        step = (high - low) / 254  # one level is left for the rounding of the zero point
        zero = math.ceil(-low / step)
        rounded = torch.add(torch.tensor(zero + 0.5), x, alpha=1 / step, out=x).to(torch.uint8)
        exact = "none" if activation == "gelu" else ""  # not the tanh approximation
        weight, output = (self._packed, self._steps, self._zeros), (1.0, 0, torch.float32)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, step, zero, *weight, bias, *output, activation, [], exact
        )
        return y


@torch.inference_mode()
def quantize(network: nn.Module, exercise: Callable[[], object], sparse: str) -> None:
    """Put the network's linear maps into 8 bits.

    `exercise` runs the network once. Maps named `sparse` are not calibrated.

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
