"""The audio tower and the projector, under the original checkpoint's tensor names."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asr_server.models.tokens.layers.kernels import sinusoids
from asr_server.models.whisper.network import Layer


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

    def forward(self, features: Tensor) -> Tensor:
        """One clip, (frames, bins), to (rows, the decoder's width): 13 rows a second."""
        whole, rest = divmod(len(features), self.chunk)
        chunks = F.pad(features, (0, 0, 0, -rest % self.chunk)).unflatten(0, (-1, self.chunk))
        x = chunks.mT[:, None]
        for convolution in (self.conv2d1, self.conv2d2, self.conv2d3):
            x = F.gelu(convolution(x))
        x = self.conv_out(x.permute(0, 3, 1, 2).flatten(2))  # (chunks, 13, width)
        x = x + sinusoids(torch.arange(x.shape[1], device=x.device), x.shape[2]).to(x.dtype)
        x = x.flatten(0, 1)[: whole * x.shape[1] + _after_convolutions(rest)]
        full = len(x) // self.span * self.span
        groups = [x[:full].view(-1, self.span, x.shape[1]), x[None, full:]]
        x = torch.cat([self._attend(group).flatten(0, 1) for group in groups if group.numel()])
        return self.proj2(F.gelu(self.proj1(self.ln_post(x))))

    def _attend(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x
