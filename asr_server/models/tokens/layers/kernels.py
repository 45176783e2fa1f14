"""The fastest known way to do an encoder's heavy steps on each device."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.models.checkpoints.weights import fits_half
from asr_server.system import machine

torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, and ours keep changing


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(positions, width): sines, then cosines, with time scales from 1 to 10,000."""
    speeds = 10_000 ** -torch.linspace(0, 1, width // 2, device=positions.device)
    angles = positions[:, None] * speeds
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def padding_bias(lengths: Sequence[int], padded: Tensor) -> Tensor:
    """(batch, length): a bias that hides the end of each row of `padded` from attention."""
    is_padding = torch.arange(padded.shape[1]) >= torch.tensor(lengths)[:, None]
    return torch.where(is_padding, -torch.inf, 0).to(padded.device, non_blocking=True)


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention.

    All of (batch, heads, length, head width). `bias`, (batch, length), is added by key.
    """
    if len(q) == 1 and _products_beat_fused_kernel(q):
        mixed = _attention_by_head(q[0], k[0], v[0], None if bias is None else bias[0].to(q.dtype))
        if mixed is not None:
            return mixed[None]
    mask = None if bias is None else bias[:, None, None].to(q.dtype)
    return F.scaled_dot_product_attention(q, k, v, mask)


def few_queries_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Attention in a step of a decoder. The masked kind has a new shape at every step."""
    if mask is None and _products_beat_fused_kernel(q):
        return torch.softmax((q * q.shape[-1] ** -0.5) @ k.mT, -1) @ v
    return F.scaled_dot_product_attention(q, k, v, mask)


def _products_beat_fused_kernel(like: Tensor) -> bool:
    """Without AMX, torch's fused attention leaves the CPU's bfloat16 instructions unused."""
    return like.dtype == torch.bfloat16 and _has_onednn(like) and not machine.cpu_has_amx()


def _attention_by_head(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor | None:
    """Attention as plain products, a head at a time.

    Centring the keys puts each query's mean score at 0, so softmax needs no search for the largest.
    None if that was not enough to keep it in range.
    """
    q = (q * q.shape[-1] ** -0.5).contiguous()
    k = (k - k.mean(1, keepdim=True)).contiguous()
    v = v.contiguous()
    mixed, totals = torch.empty_like(v), v.new_empty(*v.shape[:2], 1)
    for head in range(len(q)):
        odds = torch.ops.mkldnn._linear_pointwise(q[head], k[head], bias, "none", [], "").exp_()
        torch.mm(odds, v[head], out=mixed[head])
        torch.sum(odds, 1, keepdim=True, out=totals[head])
    return mixed.div_(totals) if totals.max() < 1e33 else None


class Linear(nn.Linear):
    """A linear map that can add a residual or apply an activation in the same pass."""

    _packed: Tensor | None = None

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None = None) -> "Linear":
        """A map for inference that shares these tensors."""
        linear = cls(weight.shape[1], len(weight), bias=False, device="meta")
        linear.weight = nn.Parameter(weight, requires_grad=False)
        if bias is not None:
            linear.bias = nn.Parameter(bias, requires_grad=False)
        return linear

    def pack(self) -> None:
        """Lay the weight out for oneDNN once, and not at every call. For inference on a CPU."""
        self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, 512)
        self.weight = nn.Parameter(self.weight.new_empty(0), requires_grad=False)

    def plain_weight(self) -> Tensor:
        return (
            self.weight.data
            if self._packed is None
            else self._packed.to_dense().view(-1, self.in_features)
        )

    def forward(self, x: Tensor, activation: str = "none", add: Tensor | None = None) -> Tensor:
        result: Tensor
        exact = "none" if activation == "gelu" else ""  # not the tanh approximation
        if self._packed is None:
            result = super().forward(x)
            result = result if activation == "none" else getattr(F, activation)(result)
        elif add is not None and activation == "none":
            result = torch.ops.mkldnn._linear_pointwise.binary(
                x, add, self._packed, self.bias, "add"
            )
            add = None
        else:
            x = x.to(self._packed.dtype)
            result = torch.ops.mkldnn._linear_pointwise(
                x, self._packed, self.bias, activation, [], exact
            )
        return result if add is None else add + result


class HalfLinear(nn.Module):
    """Keeps its weight in 16 bits, and sums in float32. With few rows, reading it is the cost."""

    def __init__(self, linear: Linear) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.data, linear.bias)

    def forward(self, x: Tensor, activation: str = "none", add: Tensor | None = None) -> Tensor:
        y: Tensor = torch.ops.quantized.linear_dynamic_fp16(x, self._packed)
        y = y if activation == "none" else getattr(F, activation)(y)
        return y if add is None else y.add_(add)


def pack_for_few_rows(network: nn.Module, unpacked: tuple[str, ...]) -> None:
    """Maps whose names end in one of `unpacked` keep a weight that can be read."""
    for name, module in list(network.named_modules()):
        if not isinstance(module, Linear) or name.endswith(unpacked):
            continue
        if fits_half(module.weight):
            network.set_submodule(name, HalfLinear(module))
        elif _has_onednn(module.weight):
            module.pack()


def pack_weights(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, Linear) and _has_onednn(module.weight):
            module.pack()


def _has_onednn(like: Tensor) -> bool:
    if like.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    native = like.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return like.dtype == torch.float32 or bool(native)
