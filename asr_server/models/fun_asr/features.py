"""Kaldi filterbanks, stacked to one row every 60 ms."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.compliance import kaldi

from asr_server.models.fun_asr.sizes import BINS, STACK

STRIDE = 6
SAMPLES_PER_ROW = 160 * STRIDE
INTEGER_SCALE = 32_768  # the model was trained on 16-bit values; transformers' port omits this
_FRAME = 400  # samples


def features(audio: Tensor) -> Tensor:
    """(samples,) to (rows, WIDTH). Without the original's dither, so that a clip has one text."""
    audio = F.pad(audio, (0, max(0, _FRAME - len(audio)))) * INTEGER_SCALE
    frames: Tensor = kaldi.fbank(
        audio[None], num_mel_bins=BINS, window_type="hamming", dither=0.0, energy_floor=0.0
    )
    centres = torch.arange(0, len(frames), STRIDE, device=frames.device)
    around = centres[:, None] + torch.arange(STACK, device=frames.device) - STACK // 2
    return frames[around.clamp(0, len(frames) - 1)].flatten(1)
