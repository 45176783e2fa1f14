"""The audio tower and the projector, under the original checkpoint's tensor names."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from asr_server.models.tokens.layers.kernels import padding_bias, sinusoids
from asr_server.models.whisper.network import Layer

CHUNKS_AT_ONCE = 64  # the first convolution's output takes 6 MB for each


def _after_convolutions(length: int) -> int:
    return -(-length // 8)  # three halvings, each rounded up


class AudioTower(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, channels = config["d_model"], config["downsample_hidden_size"]
        self.chunk = 2 * config["n_window"]  # frames that are convolved together: 1 s
        chunks = config["n_window_infer"] // self.chunk
        self.span = chunks * _after_convolutions(self.chunk)  # rows that attend to each other: 8 s
        self.conv2d1 = nn.Conv2d(1, channels, 3, stride=2, padding=1)
        self.conv2d2 = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        self.conv2d3 = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        bins = _after_convolutions(config["num_mel_bins"])
        self.conv_out = nn.Linear(channels * bins, width, bias=False)
        self.layers = nn.ModuleList(
            Layer(
                width, config["encoder_attention_heads"], config["encoder_ffn_dim"], key_bias=True
            )
            for _ in range(config["encoder_layers"])
        )
        self.ln_post = nn.LayerNorm(width)
        self.proj1 = nn.Linear(width, width)
        self.proj2 = nn.Linear(width, config["output_dim"])

    def forward(self, clips: Sequence[Tensor]) -> list[Tensor]:
        """Each clip, (frames, bins), to (rows, the decoder's width): 13 rows a second."""
        clips = self._convolved(clips)
        spans = [span for clip in clips for span in clip.split(self.span)]
        attended: dict[int, Tensor] = {}
        for is_whole in (True, False):  # so that only the clips' ends are padded
            if alike := [n for n, span in enumerate(spans) if (len(span) == self.span) == is_whole]:
                attended.update(zip(alike, self._attended([spans[n] for n in alike]), strict=True))
        x = self.ln_post(torch.cat([attended[number] for number in range(len(spans))]))
        return list(self.proj2(F.gelu(self.proj1(x))).split([len(clip) for clip in clips]))

    def _convolved(self, clips: Sequence[Tensor]) -> list[Tensor]:
        padded = [F.pad(clip, (0, 0, 0, -len(clip) % self.chunk)) for clip in clips]
        chunks = torch.cat(padded).unflatten(0, (-1, self.chunk)).mT[:, None]
        x = torch.cat([self._rows_of(some) for some in chunks.split(CHUNKS_AT_ONCE)])
        x = x + sinusoids(torch.arange(x.shape[1], device=x.device), x.shape[2]).to(x.dtype)
        parts = x.split([len(each) // self.chunk for each in padded])
        sizes = [divmod(len(clip), self.chunk) for clip in clips]
        return [
            part.flatten(0, 1)[: whole * x.shape[1] + _after_convolutions(rest)]
            for part, (whole, rest) in zip(parts, sizes, strict=True)
        ]

    def _rows_of(self, x: Tensor) -> Tensor:
        """(chunks, 13, width)."""
        for convolution in (self.conv2d1, self.conv2d2, self.conv2d3):
            x = F.gelu(convolution(x))
        return self.conv_out(x.permute(0, 3, 1, 2).flatten(2))

    def _attended(self, spans: list[Tensor]) -> list[Tensor]:
        x, lengths = pad_sequence(spans, batch_first=True), [len(span) for span in spans]
        bias = padding_bias(lengths, x) if len(set(lengths)) > 1 else None
        for layer in self.layers:
            x = layer(x, bias)
        return [own[:length] for own, length in zip(x, lengths, strict=True)]
