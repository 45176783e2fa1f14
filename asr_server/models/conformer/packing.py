"""Lay several clips' rows end to end, so that one product serves them all.

Attention and convolution must not reach from one clip into the next. So each gathers the rows into
a layout of its own, by these indices, and gathers its result back.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asr_server.models.conformer.config import Config


def layouts(lengths: Sequence[int], config: Config) -> tuple[dict[str, NDArray[Any]], list[int]]:
    """The graph's inputs for clips of so many rows, and each clip's rows at the end.

    A name ends in the number of times that the rows have been halved.
    """
    found: dict[str, NDArray[Any]] = {}
    for level in range(len(config.halving_layers) + 1):
        lengths = [length // 2 if level else length for length in lengths]
        clips = [np.arange(start, end) for start, end in pairwise(accumulate(lengths, initial=0))]
        own = _for_attention(clips, config.block) | _for_convolution(clips, config.reach)
        own["even"] = np.concatenate([clip[: len(clip) // 2 * 2 : 2] for clip in clips])
        found |= {f"{name}{level}": value for name, value in own.items()}
    return found, list(lengths)


def _for_attention(clips: list[NDArray[np.int64]], most: int) -> dict[str, NDArray[Any]]:
    """Blocks of equal length, which are filled up with a row that is masked."""
    blocks = [clip[start : start + most] for clip in clips for start in range(0, len(clip), most)]
    lengths = np.array(list(map(len, blocks)))
    is_own = np.arange(lengths.max()) < lengths[:, None]
    indices = np.zeros(is_own.shape, np.int64)
    indices[is_own] = np.concatenate(blocks)
    mask = np.where(is_own, 0, -1e30).astype(np.float32)[:, None, None]
    return {"blocks": indices, "mask": mask, "from_blocks": np.flatnonzero(is_own)}


def _for_convolution(clips: list[NDArray[np.int64]], reach: int) -> dict[str, NDArray[Any]]:
    """One run of rows with a gap after each clip. -1 is a row of zeros that the graph adds."""
    spaced = np.concatenate([np.append(clip, [-1] * reach) for clip in clips])
    return {"spaced": spaced, "from_spaced": np.flatnonzero(spaced >= 0)}
