"""Keep a number in one window.

Windows are cut at pauses before any word is known, and people pause within numbers. Each side
would be written as a number of its own: "two thousand, five hundred dollars" as "2,000 $500".
"""

from collections.abc import Sequence

from asr_server.audio.window import FRAMES_PER_SECOND, Window
from asr_server.audio.windows import heard
from asr_server.options import SpeechDetection
from asr_server.text.numbers import LONGEST_PAUSE_SECONDS, is_number
from asr_server.text.words import split_words
from asr_server.transcript import SAMPLE_RATE, Segment

EDGE_WORDS = 2  # a unit or an "and" may come between the edge and the number
# New edges are at least this far from the old one, and at most twice as far. A card's number takes
# about 8 s.
CLEAR_SECONDS = 6


def ends_in_number(segments: Sequence[Segment]) -> bool:
    return bool(segments) and _has_number(segments[-1], slice(-EDGE_WORDS, None))


def opens_with_number(segments: Sequence[Segment]) -> bool:
    return bool(segments) and _has_number(segments[0], slice(EDGE_WORDS))


def goes_on(first: Window, second: Window) -> bool:
    """Whether the second window's speech follows the first's after no more than a short pause."""
    pause = (second.extent().start - first.extent().end) / SAMPLE_RATE
    return first.channel == second.channel and pause <= LONGEST_PAUSE_SECONDS


def cut_elsewhere(
    first: Window, second: Window, window_seconds: float, detection: SpeechDetection
) -> list[Window]:
    """The same audio in up to three windows, one of which holds the old edge."""
    both, edge = first + second, len(first)
    reach = int(min(2 * CLEAR_SECONDS, window_seconds / 2) * FRAMES_PER_SECOND)
    start, end = 0, len(both)
    if edge > reach:
        start = both.best_cut(edge - reach, edge - reach // 2, ideal=edge - reach // 2)
    if end - edge > reach:
        end = both.best_cut(edge + reach // 2, edge + reach, ideal=edge + reach // 2)
    parts = both[:start], both[start:end], both[end:]
    return [part for part in parts if part and heard(part, detection).any()]


def _has_number(segment: Segment, words: slice) -> bool:
    return any(is_number(word, segment.language) for word in split_words(segment.text)[words])
