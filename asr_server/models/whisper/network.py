"""Whisper's layers, under the tensor names of transformers' checkpoints.

The encoder is ours so that it can run on less than 30 s. This module's decoder only
reads given tokens, for what vLLM does not return.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.models.tokens.layers.kernels import Linear, attention
from asr_server.models.whisper.context import Context, pair_rows


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, key_bias: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = Linear(width, width)
        self.k_proj = Linear(width, width, bias=key_bias)
        self.v_proj = Linear(width, width)
        self.out_proj = Linear(width, width)

    def split(self, x: Tensor) -> Tensor:
        """(batch, length, width) to (batch, heads, length, head width)."""
        return x.view(*x.shape[:2], self.heads, -1).transpose(1, 2)

    def fuse(self) -> None:
        """Make one product of the three for queries, keys and values. For self-attention only."""
        q, k, v = self.q_proj, self.k_proj, self.v_proj
        bias = torch.cat([q.bias, torch.zeros_like(q.bias), v.bias])
        self.qkv_proj = Linear.of(torch.cat([q.weight, k.weight, v.weight]), bias)
        del self.q_proj, self.k_proj, self.v_proj

    def project(self, x: Tensor) -> list[Tensor]:
        """The queries, keys and values, each split by head."""
        if hasattr(self, "qkv_proj"):
            return [self.split(part) for part in self.qkv_proj(x).chunk(3, dim=-1)]
        return [self.split(layer(x)) for layer in (self.q_proj, self.k_proj, self.v_proj)]

    def forward(self, x: Tensor, residual: Tensor, bias: Tensor | None, causal: bool) -> Tensor:
        q, k, v = self.project(x)
        if causal:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            mixed = attention(q, k, v, bias)
        return self.out_proj(mixed.transpose(1, 2).flatten(2), add=residual)

    def listen(self, x: Tensor, rows: Tensor, bias: Tensor | None) -> Tensor:
        """Cross-attention from the tokens `x` to the audio's rows, which `bias` weights."""
        weights = 0 if bias is None else bias.to(x.dtype)[:, None, None]
        q = self.split(self.q_proj(x))
        batch, heads, tokens, size = q.shape
        q = q * size**-0.5
        if tokens < size:
            # With few tokens it is cheaper to project them than to project every audio row.
            keys, values = (p.weight.view(heads, size, -1) for p in (self.k_proj, self.v_proj))
            scores = ((q @ keys).flatten(1, 2) @ rows.mT).view(batch, heads, tokens, -1)
            heard = ((scores + weights).softmax(-1).flatten(1, 2) @ rows).unflatten(1, q.shape[1:3])
            mixed = heard @ values.mT + self.v_proj.bias.view(heads, 1, size)
        else:
            scores = q @ self.split(self.k_proj(rows)).mT
            mixed = (scores + weights).softmax(-1) @ self.split(self.v_proj(rows))
        return self.out_proj(mixed.transpose(1, 2).flatten(2))

    def scores(self, x: Tensor, rows: Tensor, heads: list[int]) -> Tensor:
        """Cross-attention before its softmax: (batch, heads, tokens, rows)."""
        q = self.split(self.q_proj(x))[:, heads]
        keys = self.k_proj.weight.unflatten(0, (self.heads, -1))[heads]
        k = F.linear(rows, keys.flatten(0, 1)).unflatten(2, keys.shape[:2])
        return (q * q.shape[-1] ** -0.5) @ k.permute(0, 2, 3, 1)


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, inner: int, key_bias: bool = False) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = Attention(width, heads, key_bias)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = Linear(width, inner)
        self.fc2 = Linear(inner, width)

    def attend(self, x: Tensor, bias: Tensor | None = None, causal: bool = False) -> Tensor:
        return self.self_attn(self.self_attn_layer_norm(x), x, bias, causal)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.fc1(self.final_layer_norm(x), "gelu"), add=x)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        x = self.feed_forward(self.attend(x, bias))
        return x.clamp(-64_000, 64_000) if x.dtype == torch.float16 else x  # it can overflow


class DecoderLayer(Layer):
    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__(width, heads, inner)
        self.encoder_attn_layer_norm = nn.LayerNorm(width)
        self.encoder_attn = Attention(width, heads)

    def query(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The states after self-attention, and the input that they give to cross-attention."""
        x = self.attend(x, causal=True)
        return x, self.encoder_attn_layer_norm(x)

    def finish(self, x: Tensor, query: Tensor, rows: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.feed_forward(x + self.encoder_attn.listen(query, rows, bias))


class Encoder(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width = config["d_model"]
        self.conv1 = nn.Conv1d(config["num_mel_bins"], width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = _table(config["max_source_positions"], width)
        self.layers = nn.ModuleList(
            Layer(width, config["encoder_attention_heads"], config["encoder_ffn_dim"])
            for _ in range(config["encoder_layers"])
        )
        self.layer_norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, context: Context) -> tuple[Tensor, Tensor | None]:
        """(batch, 2 * context.heard, bins) to (batch, rows, width), and those rows' bias."""
        x = F.gelu(self.conv2(F.gelu(self.conv1(features.mT)))).mT
        padding = x[:, -2:-1].expand(-1, len(context.positions) - context.heard, -1)
        x = torch.cat([x[:, :-1], padding, x[:, -1:]], dim=1)
        x = x + self.embed_positions.weight[context.positions]
        bias = context.bias
        for number, layer in enumerate(self.layers):
            if number == context.paired_after:
                x, bias = pair_rows(x, bias)
            x = layer(x, bias)
        return self.layer_norm(x), bias


class Decoder(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width = config["d_model"]
        self.embed_tokens = _table(config["vocab_size"], width)
        self.embed_positions = _table(config["max_target_positions"], width)
        self.layers: Any = nn.ModuleList(
            DecoderLayer(width, config["decoder_attention_heads"], config["decoder_ffn_dim"])
            for _ in range(config["decoder_layers"])
        )
        self.layer_norm = nn.LayerNorm(width)

    def last_state(self, tokens: list[int], rows: Tensor, bias: Tensor | None) -> Tensor:
        """(batch, width): what the output projection turns into the next token's logits."""
        x = self.embedded(tokens).repeat(len(rows), 1, 1)
        for layer in self.layers:
            x = layer.finish(*layer.query(x), rows, bias)
        return self.layer_norm(x[:, -1])

    def cross_scores(
        self,
        texts: Sequence[list[int]],
        rows: Tensor,
        bias: Tensor | None,
        heads: Sequence[Sequence[int]],
    ) -> Iterator[Tensor]:
        """The scores of these (layer, head) pairs, by layer: (batch, heads, tokens, rows)."""
        # On a CPU each new shape compiles a kernel. Tokens added at the end change no others.
        longest = max(map(len, texts))
        length = min(
            longest + -longest % (8 if longest < 32 else 16), len(self.embed_positions.weight)
        )
        padded = [token for text in texts for token in text + text[-1:] * (length - len(text))]
        x = self.embedded(padded, [*range(length)] * len(texts)).view(len(texts), length, -1)
        last = max(at for at, _ in heads)
        for number, layer in enumerate(self.layers[: last + 1]):
            x, query = layer.query(x)
            if own := [head for at, head in heads if at == number]:
                yield layer.encoder_attn.scores(query, rows, own)[:, :, :longest]
            if number < last:
                x = layer.finish(x, query, rows, bias)

    def embedded(self, tokens: list[int], positions: list[int] | None = None) -> Tensor:
        """(1, tokens, width). By default the positions count from 0."""
        places = self.embed_positions.weight[positions or slice(len(tokens))]
        return (self.embed_tokens.weight[tokens].to(places.dtype) + places)[None]


def _table(rows: int, width: int) -> nn.Embedding:
    """With no initial values. Drawing those on the meta device imports torch's compiler: 2 s."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width))
