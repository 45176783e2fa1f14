"""The encoder and the adaptor, under the original checkpoint's tensor names.

Throughout, x is (batch, rows, width) and `valid` is (batch, rows), false on padding.
"""

import torch
from torch import Tensor, nn

from asr_server.families.fun_asr.card import AdaptorSize, EncoderSize
from asr_server.families.fun_asr.features import WIDTH
from asr_server.families.kernels import Linear, attention, sinusoids


def _attend(q: Tensor, k: Tensor, v: Tensor, heads: int, valid: Tensor) -> Tensor:
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    padding = valid.log() if len(valid) > 1 else None
    return attention(q, k, v, padding).transpose(1, 2).flatten(2)


class MemoryAttention(nn.Module):
    """SAN-M: attention, plus a convolution over the values."""

    def __init__(self, inputs: int, size: EncoderSize) -> None:
        super().__init__()
        width, self.heads = size.output_size, size.attention_heads
        self.linear_q_k_v = Linear(inputs, 3 * width)
        self.linear_out = Linear(width, width)
        self.fsmn_block = nn.Conv1d(
            width, width, size.kernel_size, padding="same", groups=width, bias=False
        )

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        q, k, v = self.linear_q_k_v(x).chunk(3, dim=-1)
        v = v * valid[..., None]
        memory = v + self.fsmn_block(v.mT).mT
        return self.linear_out(_attend(q, k, v, self.heads, valid)) + memory


class PlainAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.linear_q = Linear(width, width)
        self.linear_k = Linear(width, width)
        self.linear_v = Linear(width, width)
        self.linear_out = Linear(width, width)

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        q, k, v = self.linear_q(x), self.linear_k(x), self.linear_v(x)
        return self.linear_out(_attend(q, k, v, self.heads, valid))


class Layer(nn.Module):
    def __init__(self, mixer: nn.Module, inputs: int, width: int, inner: int, eps: float) -> None:
        super().__init__()
        self.self_attn = mixer
        self.norm1 = nn.LayerNorm(inputs, eps)
        self.norm2 = nn.LayerNorm(width, eps)
        self.feed_forward = nn.ModuleDict(
            {"w_1": Linear(width, inner), "w_2": Linear(inner, width)}
        )

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        # The residual stays in float32: over 70 layers, rounding it would add up.
        mixed = self.self_attn(self.norm1(x), valid).float()
        x = x + mixed if x.shape == mixed.shape else mixed
        return x + self.feed_forward["w_2"](self.feed_forward["w_1"](self.norm2(x), "relu"))


class Encoder(nn.Module):
    def __init__(self, size: EncoderSize) -> None:
        super().__init__()
        width = self.width = size.output_size

        def layers(count: int, inputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                Layer(MemoryAttention(inputs, size), inputs, width, size.linear_units, eps=1e-5)
                for _ in range(count)
            )

        self.encoders0 = layers(1, WIDTH)
        self.encoders = layers(size.num_blocks - 1, width)
        self.after_norm = nn.LayerNorm(width)
        self.tp_encoders = layers(size.tp_blocks, width)
        self.tp_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        x = x * self.width**0.5 + sinusoids(torch.arange(x.shape[1], device=x.device) + 1, WIDTH)
        for layer in [*self.encoders0, *self.encoders]:
            x = layer(x, valid)
        x = self.after_norm(x)
        for layer in self.tp_encoders:
            x = layer(x, valid)
        return self.tp_norm(x)


class Adaptor(nn.Module):
    def __init__(self, inputs: int, size: AdaptorSize) -> None:
        super().__init__()
        width = size.llm_dim
        self.linear1 = Linear(inputs, size.ffn_dim)
        self.linear2 = Linear(size.ffn_dim, width)
        self.blocks = nn.ModuleList(
            Layer(PlainAttention(width, size.attention_heads), width, width, width // 4, eps=1e-12)
            for _ in range(size.n_layer)
        )

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        x = self.linear2(self.linear1(x, "relu")).float()
        for layer in self.blocks:
            x = layer(x, valid)
        return x


def padded(clips: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A batch of features, and its `valid` mask."""
    x = nn.utils.rnn.pad_sequence(clips, batch_first=True)
    lengths = torch.tensor([len(clip) for clip in clips], device=x.device)
    return x, torch.arange(x.shape[1], device=x.device) < lengths[:, None]


def rows_kept(rows: int) -> int:
    """At the low frame rate, the adaptor has learnt to gather a clip into its first rows."""
    return -(-rows // 8)
