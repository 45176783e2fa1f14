"""Give a written number all of its speech. No model is needed.

"$1,250.40" is one word, and takes four seconds to say, with pauses. A model times only a part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import regex
from rapidfuzz.distance import LCSseq

from asr_server.audio.window import FRAME, Window
from asr_server.models.stretches import Stretch
from asr_server.text.numbers import LONGEST_PAUSE_SECONDS, is_figure
from asr_server.transcript import SAMPLE_RATE, Span, Word

PART_SECONDS = 0.65  # the most that a digit or a sign takes to say, with its "hundred" or "dollars"
SHORTEST_SOUND = SAMPLE_RATE // 8  # less is a click, or the edge of a neighbouring word


@dataclass(frozen=True)
class Figure:
    start: int  # frames of the window
    end: int
    digits: str

    def overlaps(self, stretch: Stretch) -> bool:
        return self.start < stretch.end and stretch.start < self.end

    def is_within(self, stretch: Stretch) -> bool:
        return stretch.start <= self.start and self.end <= stretch.end

    def may_hold(self, digits: str) -> bool:
        """Whether a part of its speech could be heard as those digits. "Two hundred" adds zeros."""
        digits = digits.replace("0", "")
        return LCSseq.similarity(digits, self.digits) == len(digits)


def figures_in(window: Window, words: Sequence[Word]) -> list[Figure]:
    return [
        Figure(
            int(window.positions.searchsorted(word.start // FRAME)),
            int(window.positions.searchsorted(word.end // FRAME)),
            "".join(filter(str.isdecimal, word.text)),
        )
        for word in widened(window, words)
        if is_figure(word.text)
    ]


def outside(stretch: Stretch, figures: Sequence[Figure]) -> Stretch:
    """What is left of a stretch, beside the figures that reach into it."""
    start = max([stretch.start, *(f.end for f in figures if f.start < stretch.start)])
    end = min([stretch.end, *(f.start for f in figures if f.end > stretch.end)])
    return replace(stretch, start=start, end=max(start, end))


def widened(window: Window, words: Sequence[Word]) -> list[Word]:
    """The words, each figure with the wordless speech beside it, as far as it could last."""
    found = list(words)
    figures = [number for number, word in enumerate(words) if is_figure(word.text)]
    sounds = [window.in_recording(*sound) for sound in window.sounds()] if figures else []
    for number in figures:
        word = found[number]
        earliest = found[number - 1].end if number else 0
        latest = found[number + 1].start if number + 1 < len(found) else sounds[-1].end
        start, end = _grown(
            Span(word.start, word.end),
            _within(sounds, earliest, word.start)[::-1],
            _within(sounds, word.end, latest),
            _longest(word.text) - sum(b - a for a, b in _within(sounds, word.start, word.end)),
        )
        found[number] = replace(word, start=start, end=end)
    return found


def _longest(figure: str) -> int:
    """Samples of sound. The zeros of "300,000" take one word."""
    parts = regex.findall(r"[,.]000|\w|[\p{Sc}%]|(?<=\d)[.,](?=\d)", figure)
    return round(SAMPLE_RATE * PART_SECONDS * (len(parts) + 1))


def _within(sounds: Sequence[Span], start: int, end: int) -> list[Span]:
    parts = (Span(max(sound.start, start), min(sound.end, end)) for sound in sounds)
    return [part for part in parts if part.end - part.start >= SHORTEST_SOUND]


def _grown(span: Span, before: list[Span], after: list[Span], allowance: int) -> Span:
    """Add the nearest sound on either side, while one fits. Both lists have the nearest first."""

    def pause(side: list[Span]) -> int:
        return max(span.start - side[0].end, side[0].start - span.end)

    while sides := [
        side
        for side in (before, after)
        if side
        and side[0].end - side[0].start <= allowance
        and pause(side) <= LONGEST_PAUSE_SECONDS * SAMPLE_RATE
    ]:
        start, end = min(sides, key=pause).pop(0)
        span, allowance = Span(min(span.start, start), max(span.end, end)), allowance - end + start
    return span
