"""Cut each voice that the segmentation follows into snippets.

The segmentation misses many quick changes of speaker. So every brief pause ends a snippet too,
and the embeddings decide whether the same person goes on.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from asr_server.audio.window import Samples, runs

# In frames of the segmentation, of which a second has 59.
LONGEST, SHORTEST = 148, 6  # snippet
SHORTEST_PART = 18  # that a cut may leave
SHORTEST_PAUSE, LONGEST_PAUSE = 6, 15  # that ends a snippet; that is still part of a turn
QUIET, QUIET_REACH = 0.05, 59  # a pause has this share of the loudest level nearby, at most

Mask = NDArray[np.bool_]


def cut(speaks: Mask, levels: Samples, joins: Mask) -> Iterator[tuple[int, int, int]]:
    """The first frame, the end and the voice of each snippet. `speaks` is (frames, voices).

    `joins` marks the frames in which a long pause was left out. No snippet spans one.
    """
    is_quiet = levels < QUIET * ndimage.maximum_filter1d(levels, QUIET_REACH)
    smooth = ndimage.uniform_filter1d(levels, 5)
    for voice, frames in enumerate(speaks.T):
        for turn in _turns(frames, joins):
            for phrase in _phrases(*turn, is_quiet | ~frames):
                yield from ((start, end, voice) for start, end in _parts(*phrase, smooth))


def _turns(speaks: Mask, joins: Mask) -> list[tuple[int, int]]:
    bridged = speaks.copy()
    for (_, end), (start, _) in pairwise(runs(speaks)):
        bridged[end:start] = start - end <= LONGEST_PAUSE
    return [(start, end) for start, end in runs(bridged & ~joins) if end - start >= SHORTEST]


def _phrases(start: int, end: int, is_paused: Mask) -> Iterator[tuple[int, int]]:
    cuts = [start]
    for first, last in runs(is_paused[start:end]):
        middle = start + (first + last) // 2
        if last - first >= SHORTEST_PAUSE and min(middle - cuts[-1], end - middle) >= SHORTEST_PART:
            cuts.append(middle)
    return pairwise([*cuts, end])


def _parts(start: int, end: int, levels: Samples) -> list[tuple[int, int]]:
    """Too long a phrase is cut where its middle half is quietest."""
    if end - start <= LONGEST:
        return [(start, end)]
    quarter = (end - start) // 4
    middle = start + quarter + int(levels[start + quarter : end - quarter].argmin())
    return _parts(start, middle, levels) + _parts(middle, end, levels)
