"""Linear maps in 8-bit integers: up to twice the rate of float32 on a CPU."""

import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.models.tokens.layers.kernels import Linear

_LARGEST_WEIGHT = 63  # 7 bits: without VNNI, pairs of products are summed in 16
_GELU_FLOOR = 0.17  # none of its values is further below zero
_GELU_ZERO = 32  # the byte that stands for zero among them


def is_possible(device: torch.device, dtype: torch.dtype) -> bool:
    x86 = torch.backends.quantized.engine in ("x86", "fbgemm")
    return (
        x86
        and torch.backends.mkldnn.is_available()
        and device.type == "cpu"
        and dtype == torch.float32
    )


class LevelledLinear(nn.Module):
    """One scale for each clip, on oneDNN, which is the fastest with many rows.

    Rounding the inputs as they are ruins Whisper, since a few channels are huge whatever the audio.
    So each channel's mean moves into the bias, and half of its spread into the weights.
    """

    def __init__(self, linear: Linear, inputs: Tensor) -> None:
        """`inputs` is a sample, (rows, width)."""
        super().__init__()
        weight, mean, spread = linear.plain_weight(), inputs.mean(0), inputs.std(0)
        # A channel that is quiet in the calibration sound may be loud in speech.
        spread = spread.clamp(min=0.3 * float(spread.median()) + 1e-6)
        share = (spread / weight.square().mean(0).sqrt().clamp(min=1e-4)).sqrt()
        self._shift, self._gain = -mean / share, 1 / share
        self._bias, weight = _bias_of(linear) + weight @ mean, weight * share
        steps, zeros = _steps_of(weight)
        rounded = (weight / steps[:, None]).round().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(rounded, [512, weight.shape[1]])
        self._weight = (packed, steps, zeros)

    def forward(self, x: Tensor, activation: str = "none", add: Tensor | None = None) -> Tensor:
        if x.ndim == 3 and len(x) > 1:  # a clip's rounding must not depend on the others
            y = torch.cat([self(clip, activation) for clip in x.split(1)])
        else:
            y = self._product(torch.addcmul(self._shift, x, self._gain), activation)
        return y if add is None else y.add_(add)

    def _product(self, x: Tensor, activation: str) -> Tensor:
        """It overwrites `x`."""
        low, high = map(float, x.aminmax())
        if not math.isfinite(high - low):
            return x.new_full((*x.shape[:-1], len(self._bias)), math.nan)
        low, high = min(low, 0), max(high, 1e-6)
        step = (high - low) / 254  # one level is left for the rounding of the zero point
        zero = math.ceil(-low / step)
        rounded = torch.add(torch.tensor(zero + 0.5), x, alpha=1 / step, out=x).to(torch.uint8)
        exact = "none" if activation == "gelu" else ""  # not the tanh approximation
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, step, zero, *self._weight, self._bias, 1.0, 0, x.dtype, activation, [], exact
        )
        return y


class RowwiseLinear(nn.Module):
    """One scale for each row, on fbgemm. No row depends on another, and nothing is calibrated."""

    def __init__(self, linear: Linear, name: str = "") -> None:
        """A map that is named fc2 follows a GELU."""
        super().__init__()
        weight, self._bias = linear.plain_weight(), _bias_of(linear)
        self._follows_gelu = name.endswith("fc2")
        with warnings.catch_warnings(action="ignore"):  # quantised tensors are deprecated
            rounded = torch.quantize_per_channel(weight, *_steps_of(weight), 0, torch.qint8)
        self._packed = torch.ops.quantized.linear_prepack(rounded, None)
        self._product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def forward(self, x: Tensor, activation: str = "none", add: Tensor | None = None) -> Tensor:
        if self._follows_gelu:
            zero, top = _GELU_ZERO, x.amax(-1, True).clamp_(min=_GELU_FLOOR * 255 / _GELU_ZERO)
        else:
            zero, top = 128, x.abs().amax(-1, True).clamp_(min=1e-6)
        y: Tensor = self._product(x / top, 1 / (255 - zero), zero, self._packed)
        torch.addcmul(self._bias, y, top, out=y)
        y = y if activation == "none" else getattr(F, activation)(y)
        return y if add is None else y.add_(add)


def _bias_of(linear: Linear) -> Tensor:
    return torch.zeros(linear.out_features) if linear.bias is None else linear.bias.data


def _steps_of(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and the zero point of each output."""
    steps = weight.abs().amax(1).clamp(min=1e-8) / _LARGEST_WEIGHT
    return steps, torch.zeros(len(weight), dtype=torch.long)


@torch.inference_mode()
def quantize_encoder(network: nn.Module, exercise: Callable[[], object]) -> None:
    """`exercise` runs the network once, to calibrate it.

    What comes out of a GELU varies too much from one sound to another for that.
    """
    made: dict[nn.Module, nn.Module] = {}
    linears = {m: name for name, m in network.named_modules() if isinstance(m, Linear)}

    def convert(linear: Linear, arguments: tuple[Tensor, ...]) -> None:
        if linears[linear].endswith("fc2"):
            made[linear] = RowwiseLinear(linear, "fc2")
        else:
            made[linear] = LevelledLinear(linear, arguments[0].flatten(0, -2))

    for linear in linears:
        linear.register_forward_pre_hook(convert)
    exercise()
    for linear, name in linears.items():
        network.set_submodule(name, made[linear])
