"""Estimated times, for text that the model did not time. Each shares out a known span."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from asr_server.text.words import bare, columns, split_words
from asr_server.transcript import Segment, Span, Word


def shared(span: Span, weights: Iterable[int]) -> list[tuple[int, int]]:
    """Consecutive parts of the span, each as long as its share of the weights."""
    marks = list(accumulate(weights, initial=0))
    return list(pairwise(_point(span, mark, marks[-1]) for mark in marks))


def shared_by_letters(span: Span, texts: Iterable[str]) -> list[tuple[int, int]]:
    return shared(span, (len(bare(text)) + 1 for text in texts))


def stretched(words: Sequence[Word], span: Span) -> Iterator[Word]:
    """The words, moved in proportion so that together they fill the span."""
    first, length = words[0].start, words[-1].end - words[0].start
    for word in words:
        start, end = (_point(span, time - first, length) for time in (word.start, word.end))
        yield replace(word, start=start, end=end)


def estimated_words(segment: Segment) -> Iterator[Word]:
    """Words for an untimed segment. Each takes its share, by width, of the detected speech."""
    speech = segment.speech or ((segment.start, segment.end),)
    per_column = sum(end - start for start, end in speech) / max(1, columns(segment.text))
    spans, passed, written = iter(speech), 0, 0.0
    start, end = next(spans)
    for text in split_words(segment.text):
        length = columns(text) * per_column
        while written + length / 2 > passed + end - start and (following := next(spans, None)):
            passed += end - start
            start, end = following
        at = start + written - passed
        yield Word(max(start, round(at)), min(end, round(at + length)), text, 0)
        written += length


def _point(span: Span, part: int, whole: int) -> int:
    return span.start + max(0, span.end - span.start) * part // max(1, whole)
