"""Who speaks when, by the sound alone. Unlike the words, turns show both voices of an overlap.

`spans` is (snippets, 2), in seconds and in order of start.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from asr_server.audio.window import Samples
from asr_server.transcript import SAMPLE_RATE, Span

LONGEST_PAUSE = SAMPLE_RATE // 2  # inside a turn
SHORTEST_OVERLAP = SAMPLE_RATE * 3 // 10  # that can hide a word
SURE = 0.9  # a speaker's chance


def turns_of(spans: Samples, chances: Samples) -> Iterator[tuple[Span, int]]:
    """The turns of one speaker after another. `chances` is (snippets, speakers)."""
    speakers = chances.argmax(axis=1)
    for first, second in _pairs(spans):
        # Nobody talks over themselves, so a doubtful snippet under another is the next likeliest's.
        unsure = min(first, second, key=lambda number: chances[number].max())
        is_hidden = np.ptp(_shared(spans, first, second)) > np.ptp(spans[unsure]) / 2
        if is_hidden and speakers[first] == speakers[second] and chances[unsure].max() < SURE:
            speakers[unsure] = np.argsort(chances[unsure])[-2:][0]
    for speaker in np.unique(speakers).tolist():
        yield from ((span, speaker) for span in _joined(spans[speakers == speaker]))


def overlaps_of(spans: Samples) -> list[Span]:
    """Where two people speak at once."""
    found = _joined(sorted(_shared(spans, *pair) for pair in _pairs(spans)))
    return [span for span in found if span.end - span.start >= SHORTEST_OVERLAP]


def overlap_warnings(overlaps: Sequence[Span]) -> list[str]:
    """One warning for all of a recording's overlaps, whose number would bury other warnings."""
    times = ", ".join(span.times for span in sorted(overlaps))
    return [f"Words may be missing where people talk at once: {times}."] if overlaps else []


def _pairs(spans: Samples) -> Iterator[tuple[int, int]]:
    """The snippets that overlap."""
    for first, end in enumerate(spans[:, 0].searchsorted(spans[:, 1])):
        yield from ((first, second) for second in range(first + 1, end))


def _shared(spans: Samples, first: int, second: int) -> tuple[float, float]:
    return spans[second, 0], min(spans[first, 1], spans[second, 1])


def _joined(spans: Iterable[Iterable[float]]) -> list[Span]:
    """The spans in samples, with brief pauses filled."""
    joined: list[Span] = []
    for span in spans:
        start, end = (round(time * SAMPLE_RATE) for time in span)
        if joined and start - joined[-1].end <= LONGEST_PAUSE:
            start, end = joined[-1].start, max(end, joined.pop().end)
        joined.append(Span(start, end))
    return joined
