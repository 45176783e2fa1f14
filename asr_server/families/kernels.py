"""The fastest known way to do an encoder's heavy steps on each device."""

import torch
from torch import Tensor
from torch.nn import functional as F


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(positions, width): sines, then cosines, with time scales from 1 to 10,000."""
    angles = positions[:, None] * 10_000 ** -torch.linspace(
        0, 1, width // 2, device=positions.device
    )
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool = False, valid: Tensor | None = None
) -> Tensor:
    """All of (batch, heads, length, head width). `valid`, (batch, length), masks padding."""
    if valid is not None:
        return F.scaled_dot_product_attention(q, k, v, valid[:, None, None])
    if causal or q.device.type != "cpu" or q.dtype != torch.bfloat16:
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    # Without AMX, torch's fused kernel leaves the CPU's bfloat16 instructions unused.
    q = q * q.shape[-1] ** -0.5
    heads = zip(*(x.flatten(0, 1).contiguous() for x in (q, k, v)), strict=True)
    return torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in heads]).view(q.shape)
