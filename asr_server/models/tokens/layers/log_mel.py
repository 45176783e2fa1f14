"""Whisper's log-mel features, which other families use too."""

import torch
from torch import Tensor
from torchaudio.functional import melscale_fbanks

from asr_server.transcript import SAMPLE_RATE

HOP, FFT_SIZE = 160, 400  # 10 ms and 25 ms


class LogMel:
    def __init__(self, bins: int, device: torch.device) -> None:
        self._window = torch.hann_window(FFT_SIZE, device=device)
        self._filters = melscale_fbanks(
            FFT_SIZE // 2 + 1, 0, SAMPLE_RATE / 2, bins, SAMPLE_RATE, "slaney", "slaney"
        ).to(device)

    def __call__(self, audio: Tensor) -> Tensor:
        """(batch, samples) to (batch, frames, bins)."""
        spectrum = torch.stft(audio, FFT_SIZE, HOP, window=self._window, return_complex=True)
        spectrum = spectrum.transpose(1, 2)[:, :-1]
        power = spectrum.real.square() + spectrum.imag.square()
        decades = (power @ self._filters).clamp(min=1e-10).log10()
        floor = decades.amax(dim=(1, 2), keepdim=True) - 8
        return (torch.maximum(decades, floor) + 4) / 4
