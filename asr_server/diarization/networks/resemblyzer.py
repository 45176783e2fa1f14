"""Resemblyzer's voice encoder: an LSTM that was trained on clips of 1.6 s."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.transforms import MelSpectrogram

from asr_server.transcript import SAMPLE_RATE

_BANDS, _WIDTH = 40, 256
_LEVEL = 10 ** (-30 / 20)  # its features are not logarithms, so loudness matters
_HOP, _FRAMES = 160, 160


class Resemblyzer:
    width = _WIDTH

    def __init__(self, file: Path, device: torch.device) -> None:
        state = torch.load(file, "cpu", weights_only=True)["model_state"]
        self._lstm = nn.LSTM(_BANDS, _WIDTH, 3, batch_first=True)
        self._linear = nn.Linear(_WIDTH, _WIDTH)
        layers = nn.ModuleDict({"lstm": self._lstm, "linear": self._linear})
        layers.load_state_dict({name: state[name] for name in layers.state_dict()})
        layers.to(device).eval()
        self._mel = MelSpectrogram(
            SAMPLE_RATE, 400, hop_length=_HOP, n_mels=_BANDS, norm="slaney", mel_scale="slaney"
        ).to(device)

    def __call__(self, clips: Sequence[Tensor]) -> Tensor:
        """Samples, to (clips, 256). Each is the mean over stretches of the trained length."""
        stretches = [self._stretches(clip) for clip in clips]
        _, (hidden, _) = self._lstm(torch.cat(stretches))
        embeddings = F.normalize(self._linear(hidden[-1]).relu())
        return torch.stack([own.mean(0) for own in embeddings.split(list(map(len, stretches)))])

    def _stretches(self, clip: Tensor) -> Tensor:
        """(stretches, _FRAMES, _BANDS). A short clip is repeated."""
        frames: Tensor = self._mel(clip * _LEVEL / clip.square().mean().sqrt().clamp(min=1e-6)).T
        count = -(-len(frames) // _FRAMES)
        starts = torch.linspace(len(frames) - _FRAMES, 0, count, device=clip.device).long()
        return frames[(starts[:, None] + torch.arange(_FRAMES, device=clip.device)) % len(frames)]
