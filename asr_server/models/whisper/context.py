"""Give the encoder fewer rows than Whisper's 1,500, by letting one row represent several.

An attention bias gives such a row the weight of all that it represents.

Short context does that for the padding up to 30 s. Whisper loops or drops words if the padding is
cut off, but its rows differ only by position, so the audio's rows come out almost unchanged.

Pairing does it for the audio. After the first layers, neighbouring rows are much alike.
It costs accuracy wherever it is done, so only quality=fast does it.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

MARGIN = 20  # rows (0.4 s) after the audio that are all kept
RUN = 16  # rows of padding that one row represents
_STEP = 50  # lengths are rounded up to this, so that kernels and batches see few shapes


class Shortcuts(NamedTuple):
    paired_after: int | None = None  # so many of the encoder's layers see every row
    int8_decoder: bool = False  # if the encoder is in int8 too. A narrow decoder gains nothing


# The checkpoints for which these shortcuts and an int8 encoder were measured, by `fingerprint`.
MEASURED = {
    "c5208599fa59b40a": Shortcuts(2),  # openai/whisper-tiny
    "7c07d5e3ba48e45d": Shortcuts(1),  # openai/whisper-base
    "4d06e7d58b28605c": Shortcuts(3, int8_decoder=True),  # openai/whisper-small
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
    paired_after: int | None = None  # this many layers


def heard_rows(audio_rows: int, full: int) -> int:
    heard = -(-(audio_rows + MARGIN) // _STEP) * _STEP
    return heard if heard + 2 * RUN < full else full


def context_for(
    heard: int, full: int, device: torch.device, paired_after: int | None = None
) -> Context:
    if heard == full:
        return Context(full, torch.arange(full, device=device), None, paired_after)
    # The very last row is kept as it is: the edge of the convolution makes it unlike the rest.
    runs = torch.arange(heard - 1, full - 1).split(RUN)
    middles = [int(run[len(run) // 2]) for run in runs]
    positions = torch.tensor([*range(heard - 1), *middles, full - 1], device=device)
    counts = torch.tensor([1] * (heard - 1) + [len(run) for run in runs] + [1], device=device)
    return Context(heard, positions, counts.log()[None], paired_after)


def pair_rows(x: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """The weighted mean of each two rows, and their bias. The last row again stays as it is.

    `x` is (batch, rows, width), and `bias` is (1, rows).
    """
    bias = torch.zeros(1, x.shape[1], device=x.device) if bias is None else bias
    end = (x.shape[1] - 1) // 2 * 2
    first, second = bias[:, :end:2], bias[:, 1:end:2]
    means = x[:, :end:2].lerp(x[:, 1:end:2], (second - first).sigmoid()[..., None].to(x.dtype))
    return torch.cat([means, x[:, end:]], 1), torch.cat([first.logaddexp(second), bias[:, end:]], 1)
