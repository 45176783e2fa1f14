"""Take finished segments apart into words, and cut words into segments."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import fmean

from asr_server.text.words import ends_sentence, may_part, spaced
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Word
from asr_server.transcripts.estimates import estimated_words

SEGMENT_PAUSE = SAMPLE_RATE  # a pause that ends a segment even in mid-sentence


def words_of(segment: Segment) -> Sequence[Word]:
    """The segment's words, with estimated times where the model gave none."""
    return segment.words or list(estimated_words(segment))


def is_heard(word: Word) -> bool:
    """False for a script's word that the model did not hear as it is written."""
    return round(word.probability, 4) > 0


def is_unheard(segment: Segment) -> bool:
    return bool(segment.words) and not any(map(is_heard, segment.words))


def split(segment: Segment, words: Sequence[Word], places: Sequence[int]) -> list[Segment]:
    """Cut the segment before those of its `words` that have these numbers."""
    if not places:
        return [segment]
    parts = []
    # Replacements may have changed the text, so tokens are shared out by their length.
    spelt = list(accumulate((len(token.data.strip()) for token in segment.tokens), initial=0))
    written = list(accumulate((len("".join(w.text.split()).encode()) for w in words), initial=0))
    cuts = [bisect_left(spelt, written[place] * spelt[-1] / written[-1]) for place in places]
    for (start, first), (end, last) in pairwise(
        zip([0, *places, None], [0, *cuts, None], strict=True)
    ):
        opening, *rest = words[start:end]
        own, tokens = (
            (replace(opening, text=opening.text.lstrip()), *rest),
            segment.tokens[first:last],
        )
        extent = Span(own[0].start, max(own[0].start, own[-1].end))
        speech = (Span(max(a, extent.start), min(b, extent.end)) for a, b in segment.speech)
        part = replace(
            segment,
            start=extent.start,
            end=extent.end,
            text="".join(word.text for word in own),
            tokens=tokens,
            words=own if segment.words else (),
            speech=tuple(span for span in speech if span.start < span.end),
            avg_logprob=fmean(t.logprob for t in tokens) if tokens else segment.avg_logprob,
        )
        parts.append(part)
    return parts


def sentences(words: Sequence[Word], language: str | None) -> Iterator[slice]:
    start = 0
    for place, (word, following) in enumerate(pairwise(words), 1):
        is_paused = following.start - word.end >= SEGMENT_PAUSE
        ended = is_paused or ends_sentence(word.text, following.text, language)
        have_lengths = words[start].start < word.end and following.start < words[-1].end
        if ended and have_lengths and may_part(word.text, following.text):
            yield slice(start, place)
            start = place
    yield slice(start, len(words))


def running_words(segments: Sequence[Segment]) -> list[Word]:
    """The words of consecutive segments, which add up to their joined text."""
    words: list[Word] = []
    for segment, text in zip(segments, spaced(s.text for s in segments), strict=True):
        first, *rest = words_of(segment)
        words += [replace(first, text=text.removesuffix(segment.text) + first.text), *rest]
    return words
