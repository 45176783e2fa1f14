"""Who speaks when, by the sound alone. Unlike the words, turns show both voices of an overlap.

`spans` is (snippets, 2), in seconds and in order of start.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from asr_server.audio.window import Samples
from asr_server.transcript import SAMPLE_RATE, Span

LONGEST_PAUSE = SAMPLE_RATE // 2  # inside a turn
SHORTEST_OVERLAP = SAMPLE_RATE * 3 // 10  # that can hide a word


def turns_of(spans: Samples, chances: Samples) -> Iterator[tuple[Span, int]]:
    """The turns of one speaker after another. `chances` is (snippets, speakers)."""
    speakers = chances.argmax(axis=1)
    for speaker in np.unique(speakers).tolist():
        yield from ((span, speaker) for span in _joined(spans[speakers == speaker]))


def overlaps_of(spans: Samples) -> list[Span]:
    """Where two people speak at once."""
    starts, ends = spans[1:].T
    ends = np.minimum(ends, np.maximum.accumulate(spans[:-1, 1]))
    found = _joined(np.stack([starts, ends], axis=1)[starts < ends])
    return [span for span in found if span.end - span.start >= SHORTEST_OVERLAP]


def overlap_warnings(overlaps: Sequence[Span]) -> list[str]:
    """One warning for all of a recording's overlaps, whose number would bury other warnings."""
    times = ", ".join(span.times for span in sorted(overlaps))
    return [f"Words may be missing where people talk at once: {times}."] if overlaps else []


def _joined(spans: Iterable[Iterable[float]]) -> list[Span]:
    """The spans in samples, with brief pauses filled."""
    joined: list[Span] = []
    for span in spans:
        start, end = (round(time * SAMPLE_RATE) for time in span)
        if joined and start - joined[-1].end <= LONGEST_PAUSE:
            start, end = joined[-1].start, max(end, joined.pop().end)
        joined.append(Span(start, end))
    return joined
