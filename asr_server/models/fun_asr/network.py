"""The encoder and the adaptor, under the original checkpoint's tensor names.

Both take x of (batch, rows, width), and `valid` of (batch, rows), which is false on padding. Their
layers take the clips' rows packed end to end, so the linear maps spend nothing on padding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.models.fun_asr.sizes import WIDTH, AdaptorSize, EncoderSize
from asr_server.models.tokens.layers.kernels import Linear, attention, sinusoids


class Packing:
    """Between (batch, rows, width), with zeros for padding, and (all valid rows, width)."""

    def __init__(self, valid: Tensor) -> None:
        self._shape = valid.shape
        self._places = None if valid.all() else valid.flatten().nonzero()[:, 0]
        self.bias = None if self._places is None else valid.log()

    def pack(self, x: Tensor) -> Tensor:
        x = x.flatten(0, 1)
        return x if self._places is None else x.index_select(0, self._places)

    def pad(self, x: Tensor) -> Tensor:
        if self._places is not None:
            x = x.new_zeros(self._shape.numel(), x.shape[1]).index_copy_(0, self._places, x)
        return x.view(*self._shape, -1)


def _attend(q: Tensor, k: Tensor, v: Tensor, heads: int, clips: Packing) -> Tensor:
    """Padded queries, keys and values to packed rows."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return clips.pack(attention(q, k, v, clips.bias).transpose(1, 2).flatten(2))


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

    def forward(self, x: Tensor, clips: Packing) -> Tensor:
        q, k, v = clips.pad(self.linear_q_k_v(x)).chunk(3, dim=-1)
        memory = clips.pack(v + self._convolved(v.contiguous()))
        return self.linear_out(_attend(q, k, v, self.heads, clips)) + memory

    def _convolved(self, v: Tensor) -> Tensor:
        """Convolve as an image with its channels last, which spares transposing there and back."""
        weight = self.fsmn_block.weight[:, :, None]
        image = v[:, None].permute(0, 3, 1, 2)
        return F.conv2d(image, weight, padding="same", groups=len(weight))[:, :, 0].mT


class PlainAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.linear_q = Linear(width, width)
        self.linear_k = Linear(width, width)
        self.linear_v = Linear(width, width)
        self.linear_out = Linear(width, width)

    def forward(self, x: Tensor, clips: Packing) -> Tensor:
        q, k, v = (clips.pad(layer(x)) for layer in (self.linear_q, self.linear_k, self.linear_v))
        return self.linear_out(_attend(q, k, v, self.heads, clips))


class Layer(nn.Module):
    def __init__(self, mixer: nn.Module, inputs: int, width: int, inner: int, eps: float) -> None:
        super().__init__()
        self.self_attn = mixer
        self.norm1 = nn.LayerNorm(inputs, eps)
        self.norm2 = nn.LayerNorm(width, eps)
        self.feed_forward = nn.ModuleDict(
            {"w_1": Linear(width, inner), "w_2": Linear(inner, width)}
        )

    def forward(self, x: Tensor, clips: Packing) -> Tensor:
        # The residual stays in float32: over 70 layers, rounding it would add up.
        mixed = self.self_attn(self.norm1(x), clips).float()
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
        clips = Packing(valid)
        x = clips.pack(x)
        for layer in [*self.encoders0, *self.encoders]:
            x = layer(x, clips)
        x = self.after_norm(x)
        for layer in self.tp_encoders:
            x = layer(x, clips)
        return clips.pad(self.tp_norm(x))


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
        clips = Packing(valid)
        x = self.linear2(self.linear1(clips.pack(x), "relu")).float()
        for layer in self.blocks:
            x = layer(x, clips)
        return clips.pad(x)


def padded(clips: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A batch of features, and its `valid` mask."""
    x = nn.utils.rnn.pad_sequence(clips, batch_first=True)
    lengths = torch.tensor([len(clip) for clip in clips], device=x.device)
    return x, torch.arange(x.shape[1], device=x.device) < lengths[:, None]


def rows_kept(rows: int) -> int:
    """At the low frame rate, the adaptor has learnt to gather a clip into its first rows."""
    return -(-rows // 8)
