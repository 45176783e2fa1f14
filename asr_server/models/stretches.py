"""Find the stretches of a window whose words do not account for its speech. No model is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from asr_server.audio.window import FRAME, Window, runs
from asr_server.text.numbers import is_figure
from asr_server.text.words import bare, ends_clause, ends_sentence
from asr_server.transcript import SAMPLE_RATE, Span, Token, Word

# These are in frames of 32 ms.
PAUSE = 7  # that ends an utterance
MARGIN = 8  # of the pause on each side, which is decoded with an utterance
SLACK = 6  # on each side of a token: the VAD stays on after speech, and token times are not exact
SHORTEST_UTTERANCE = 12  # with no word at all; less may be a breath or a click
SHORTEST_IN_SERIES = 5  # beside another with no word, as when digits are dictated
SHORTEST_GAP = 20  # of speech beyond the slack, between two words; less may be a drawn-out word
SHORTEST_FOR_LANGUAGE = 56  # with its margins; in less, the language cannot be detected
SAME_LENGTH = 3  # two copies of a short phrase differ by no more
RUN_REACH = 12
STRAY_SPEECH = 33  # more than a sentence's first words take
LONGEST_COUNTED = 140  # over more than this, a model loses count of repeated words

# A token covers at most this long, and this much more for each byte or digit in it.
TOKEN_SECONDS, BYTE_SECONDS, DIGIT_SECONDS = 0.4, 0.08, 0.6
UNSURE_LOGPROB = -0.6  # the mean over an utterance's tokens
CROWD_WORDS, CROWD_SECONDS = 6, 0.36  # so many words cannot be spoken in so short a time
STRAY_WORDS, STRAY_SECONDS = 2, 1.5  # at most so many, and at least so long before the next
RUN_WORDS = 6  # of one word in a row, from which the count is checked

Reason = Literal["uncovered", "unsure", "crowded"]


@dataclass(frozen=True)
class SpeltWord:
    """A word with the tokens that spell it."""

    word: Word
    tokens: tuple[Token, ...]
    spans: tuple[Span, ...]  # of the tokens, in the recording


@dataclass(frozen=True)
class Stretch:
    start: int  # frames of the window
    end: int
    reason: Reason
    may_repeat: tuple[str, ...] = ()  # the letters of neighbouring utterances of the same length


def find_stretches(window: Window, words: Sequence[SpeltWord], any_language: bool) -> list[Stretch]:
    """Find the suspect stretches.

    In order, and not overlapping. With `any_language`, unsure words are suspect too.
    """
    words = _without_strays(window, words)
    uncovered = window.is_speech & ~_covered(window, words)
    in_runs, middles, found = _in_runs(window, words), middle_frames(window, words), []
    spans = utterances(window)
    owned = [words[slice(*middles.searchsorted(span))] for span in spans]
    for number, ((start, end), own) in enumerate(zip(spans, owned, strict=True)):
        speech, missing = (int(mask[start:end].sum()) for mask in (window.is_speech, uncovered))
        is_in_series = any(
            not owned[other] and (spans[other][1] == start or spans[other][0] == end)
            for other in (number - 1, number + 1)
            if 0 <= other < len(spans)
        )
        least = SHORTEST_GAP if own else SHORTEST_IN_SERIES if is_in_series else SHORTEST_UTTERANCE
        mostly_missing = missing >= max(speech / 2, least)
        gaps = _gaps(start, end, uncovered, middles)
        is_unsure = any_language and own and mean_logprob(own) < UNSURE_LOGPROB
        # A run also takes the place of the word next to it, so its neighbours are checked too.
        if in_runs[max(0, start - RUN_REACH) : end + RUN_REACH].any() or is_crowded(own):
            found.append(Stretch(start, end, "crowded"))
        elif (mostly_missing or (gaps and is_unsure)) and len(spans) > 1:
            alike = _look_alikes(window, spans, owned, number)
            found.append(Stretch(start, end, "uncovered", alike))
        elif gaps:
            found += gaps
        elif is_unsure:
            found.append(Stretch(start, end, "unsure"))
    merged = _merged(found)
    if spans and [(s.start, s.end) for s in merged] == [(spans[0][0], spans[-1][1])]:
        merged = found  # decoding the whole window again would give the same
    return [s for s in merged if s.reason != "unsure" or not _is_brief(s)]


def utterances(window: Window) -> list[tuple[int, int]]:
    """The frames of each run of speech between pauses, with a margin on each side."""
    spans: list[tuple[int, int]] = []
    for start, end in runs(window.is_speech):
        joined = spans and window.positions[start] - window.positions[spans[-1][1] - 1] <= PAUSE
        spans.append((spans.pop()[0] if joined else start, end))
    borders = [0, *((one[1] + other[0]) // 2 for one, other in pairwise(spans)), len(window)]
    return [
        (max(start - MARGIN, borders[n]), min(end + MARGIN, borders[n + 1]))
        for n, (start, end) in enumerate(spans)
    ]


def middle_frames(window: Window, words: Sequence[SpeltWord]) -> NDArray[np.intp]:
    return window.positions.searchsorted([(w.word.start + w.word.end) // 2 // FRAME for w in words])


def mean_logprob(words: Sequence[SpeltWord]) -> float:
    return fmean([token.logprob for word in words for token in word.tokens] or [0])


def is_crowded(words: Sequence[SpeltWord]) -> bool:
    """Whether some of the words have less time than anyone needs to say them."""
    return any(
        last.word.end - first.word.start < CROWD_SECONDS * SAMPLE_RATE
        for first, last in zip(words, words[CROWD_WORDS - 1 :], strict=False)
    )


def may_be_miscounted(stretch: Stretch, words: Sequence[SpeltWord]) -> bool:
    """Whether the words hold a run, and the stretch is too long for a model to count it."""
    return stretch.end - stretch.start > LONGEST_COUNTED and any(_runs_of_one_word(words))


def _frames(window: Window, span: Span) -> tuple[int, int]:
    start, last = window.positions.searchsorted([span.start // FRAME, (span.end - 1) // FRAME])
    return int(start), int(last) + 1


def _without_strays(window: Window, words: Sequence[SpeltWord]) -> list[SpeltWord]:
    """Leave out a sentence's first words, if they lie in a longer utterance far before the rest.

    They were probably timed at a skipped sentence that opens alike, and would hide that.
    """
    strays: set[int] = set()
    first = 0  # of the sentence
    for number, (word, following) in enumerate(pairwise(each.word for each in words), 1):
        is_parted = following.start - word.end >= STRAY_SECONDS * SAMPLE_RATE
        if ends_sentence(word.text):
            first = number
        elif is_parted and number - first <= STRAY_WORDS and not ends_clause(word.text):
            start, end = _frames(window, Span(words[first].word.start, following.start))
            has_figure = any(is_figure(each.word.text) for each in words[first:number])
            if window.is_speech[start : end - SLACK].sum() >= STRAY_SPEECH and not has_figure:
                strays.update(range(first, number))
    return [each for number, each in enumerate(words) if number not in strays]


def _covered(window: Window, words: Sequence[SpeltWord]) -> NDArray[np.bool_]:
    """The frames that words cover. It goes by tokens, since a phone number can span pauses."""
    covered = np.zeros(len(window), bool)
    for token, span in (pair for w in words for pair in zip(w.tokens, w.spans, strict=True)):
        if token.is_spoken:
            digits = sum(byte in b"0123456789%$" for byte in token.data)
            longest = TOKEN_SECONDS + BYTE_SECONDS * len(token.data) + DIGIT_SECONDS * digits
            start, end = _frames(window, span)
            end = min(end, start + round(longest * SAMPLE_RATE / FRAME))
            covered[max(0, start - SLACK) : end + SLACK] = True
    return covered


def _runs_of_one_word(words: Sequence[SpeltWord]) -> Iterator[Span]:
    """The long runs of one word, which a model tends to make longer still."""
    for text, group in groupby(words, lambda each: bare(each.word.text)):
        run = list(group)
        spans = [span for word in run for span in word.spans]
        if spans and len(run) >= RUN_WORDS and not text.isdecimal():
            yield Span(spans[0].start, spans[-1].end)


def _in_runs(window: Window, words: Sequence[SpeltWord]) -> NDArray[np.bool_]:
    marked = np.zeros(len(window), bool)
    for span in _runs_of_one_word(words):
        marked[slice(*_frames(window, span))] = True
    return np.asarray(marked & window.is_speech)


def _look_alikes(
    window: Window, spans: list[tuple[int, int]], owned: Sequence[Sequence[SpeltWord]], number: int
) -> tuple[str, ...]:
    """The letters of the nearest utterance with words on each side, if it has the same length."""
    lengths = [int(window.is_speech[start:end].sum()) for start, end in spans]
    sides = (range(number - 1, -1, -1), range(number + 1, len(spans)))
    nearest = (next((n for n in side if owned[n]), None) for side in sides)
    return tuple(
        bare("".join(each.word.text for each in owned[n]))
        for n in nearest
        if n is not None and abs(lengths[n] - lengths[number]) <= SAME_LENGTH
    )


def _gaps(
    start: int, end: int, uncovered: NDArray[np.bool_], middles: NDArray[np.intp]
) -> list[Stretch]:
    """The stretches between the words of one utterance that hold enough uncovered speech."""
    found = []
    for first, last in pairwise([start, *(int(at) for at in middles if start <= at < end), end]):
        missing = first + np.flatnonzero(uncovered[first:last])
        if len(missing) >= SHORTEST_GAP:
            low = start if first == start else max(first + 1, int(missing[0]) - SLACK)
            high = end if last == end else min(last, int(missing[-1]) + 1 + SLACK)
            found.append(Stretch(low, high, "uncovered"))
    return found


def _merged(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Neighbours with only a short pause between them are decoded together, for their context."""
    merged: list[Stretch] = []
    for stretch in stretches:
        last = merged[-1] if merged else None
        if last and (last.end, last.reason) == (stretch.start, stretch.reason):
            fits = {
                "uncovered": True,
                "unsure": _is_brief(last) or _is_brief(stretch),
                "crowded": stretch.end - last.start <= LONGEST_COUNTED,
            }
            if fits[stretch.reason]:
                stretch = Stretch(merged.pop().start, stretch.end, stretch.reason)
        merged.append(stretch)
    return merged


def _is_brief(stretch: Stretch) -> bool:
    return stretch.end - stretch.start < SHORTEST_FOR_LANGUAGE
