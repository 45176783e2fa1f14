"""Short context: spend the encoder's time on the audio, not on the padding up to 30 s.

Whisper was trained on padded windows, and loops or drops words if the padding is cut off. But
padding rows differ only by position, so one row can represent a run of its neighbours, with an
attention bias that gives it their weight. The audio's rows then come out almost as
in a full window.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

MARGIN = 20  # rows (0.4 s) after the audio that are all kept
RUN = 16  # rows of padding that one row represents
_STEP = 50  # lengths are rounded up to this, so that kernels and batches see few shapes

# Where this, and an int8 encoder, were measured to cost little accuracy, by `fingerprint`.
MEASURED = {
    "c5208599fa59b40a",  # openai/whisper-tiny
    "7c07d5e3ba48e45d",  # openai/whisper-base
    "4d06e7d58b28605c",  # openai/whisper-small
}


def fingerprint(tensors: Mapping[str, Tensor]) -> str:
    """The same for a copy under any name, and different for any fine-tuned checkpoint."""
    digest = hashlib.sha256()
    for side in ("encoder", "decoder"):
        row = tensors[f"model.{side}.layers.0.self_attn.q_proj.weight"][0]
        digest.update(row.half().numpy().tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Context:
    heard: int  # leading rows that are computed from the samples
    positions: Tensor  # of every row, in the full window
    bias: Tensor | None  # the log of how many rows each represents


def heard_rows(audio_rows: int, full: int) -> int:
    heard = -(-(audio_rows + MARGIN) // _STEP) * _STEP
    return heard if heard + 2 * RUN < full else full


def context_for(heard: int, full: int, device: torch.device) -> Context:
    if heard == full:
        return Context(full, torch.arange(full, device=device), None)
    # The very last row is kept as it is: the edge of the convolution makes it unlike the rest.
    runs = torch.arange(heard - 1, full - 1).split(RUN)
    middles = [int(run[len(run) // 2]) for run in runs]
    positions = torch.tensor([*range(heard - 1), *middles, full - 1], device=device)
    counts = torch.tensor([1] * (heard - 1) + [len(run) for run in runs] + [1], device=device)
    return Context(heard, positions, counts.log()[None])
