"""Rewrite timed text. New words take the time of the words that they replace."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from statistics import fmean

from asr_server.text.words import Edit, split_words
from asr_server.transcript import Segment, Span, Word
from asr_server.transcripts.estimates import shared_by_letters
from asr_server.transcripts.segments import running_words, words_of

# The segments of one speaker are searched together, up to about this many characters. It is more
# than a window holds, so a phrase is found across the end of a sentence.
PASSAGE_CHARACTERS = 2000


@dataclass
class TracedText:
    """Text in which each character knows the first and the last word that it came from."""

    characters: str
    sources: list[tuple[int, int]]

    def edit(self, edits: Iterable[Edit]) -> None:
        """The edits are in order, and do not overlap."""
        pieces, sources, done = [], [], 0
        for start, end, new in edits:
            pieces += [self.characters[done:start], new]
            sources += self.sources[done:start]
            done = end
            sources += [(self.sources[start][0], self.sources[done - 1][1])] * len(new)
        self.characters = "".join(pieces) + self.characters[done:]
        self.sources = sources + self.sources[done:]

    def with_single_spaces(self) -> "TracedText":
        text = self.characters.rstrip()
        kept = [n for n, pair in enumerate(pairwise(" " + text)) if pair != (" ", " ")]
        return TracedText("".join(text[n] for n in kept), [self.sources[n] for n in kept])


def rewritten(
    segments: Sequence[Segment], change: Callable[[TracedText], None]
) -> tuple[Segment, ...]:
    """The segments after `change` has edited the text of each passage. Empty ones go."""
    return tuple(each for run in _passages(segments) for each in _in_passage(run, change))


def _in_passage(segments: list[Segment], change: Callable[[TracedText], None]) -> list[Segment]:
    words = running_words(segments)
    heard = "".join(word.text for word in words)
    text = TracedText(heard, [(n, n) for n, word in enumerate(words) for _ in word.text])
    change(text)
    if text.characters == heard:
        return segments
    homes = [n for n, segment in enumerate(segments) for _ in words_of(segment)]
    by_home = groupby(_words(text.with_single_spaces(), words), lambda pair: homes[pair[0]])
    return [_with_words(segments[home], [word for _, word in own]) for home, own in by_home]


def _passages(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    lengths = accumulate((len(segment.text) for segment in segments), initial=0)
    places = (
        (s.speaker, at // PASSAGE_CHARACTERS) for s, at in zip(segments, lengths, strict=False)
    )
    for _, run in groupby(zip(places, segments, strict=True), lambda pair: pair[0]):
        yield [segment for _, segment in run]


def _words(text: TracedText, heard: Sequence[Word]) -> Iterator[tuple[int, Word]]:
    """Each new word, after the number of the first heard word that it came from."""
    texts = split_words(text.characters)
    runs: list[tuple[int, int, list[str]]] = []  # new words that share heard ones
    for own, (start, end) in zip(
        texts, pairwise(accumulate(map(len, texts), initial=0)), strict=True
    ):
        first, last = text.sources[end - len(own.lstrip())][0], text.sources[end - 1][1]
        if runs and first <= runs[-1][1]:
            first, _, earlier = runs.pop()
        else:
            earlier = []
        earlier.append(text.characters[start:end])
        runs.append((first, last, earlier))
    for first, last, written in runs:
        old = heard[first : last + 1]
        if "".join(written).strip() == old[0].text.strip():  # such as two characters of one token
            written = ["".join(written)]
        spans = shared_by_letters(Span(old[0].start, old[-1].end), written)
        probability = fmean(word.probability for word in old)
        for (start, end), own in zip(spans, written, strict=True):
            yield first, Word(start, end, own, probability, old[0].speaker)


def _with_words(segment: Segment, words: list[Word]) -> Segment:
    words[0] = replace(words[0], text=words[0].text.lstrip())
    text = "".join(word.text for word in words)
    if text == segment.text:
        return segment
    segment = replace(segment, text=text, cue=None)
    if not segment.words:
        return segment
    return replace(segment, start=words[0].start, end=words[-1].end, words=tuple(words))
