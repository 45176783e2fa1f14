"""Apply a caller's `replacements` to timed text, with a bounded amount of work."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from statistics import fmean

from asr_server.errors import InvalidOption
from asr_server.text.words import is_whole_word, split_words
from asr_server.transcript import Segment, Span, Transcript, Word
from asr_server.transcripts.estimates import shared_by_letters
from asr_server.transcripts.segments import running_words, words_of

# The segments of one speaker are searched together, up to about this many characters. It is more
# than a window holds, so a phrase is found across the end of a sentence.
PASSAGE_CHARACTERS = 2000
# Replacements can feed each other, and double the text at each step. So each match costs the
# characters that it writes. All together may cost this much, and some more for each character.
ALLOWANCE, ALLOWANCE_PER_CHARACTER = 5000, 8


@dataclass
class _Text:
    """Text in which each character knows the first and the last word that it came from."""

    characters: str
    sources: list[tuple[int, int]]

    def substitute(self, starts: Sequence[int], length: int, new: str) -> None:
        pieces, sources, done = [], [], 0
        for start in starts:
            pieces += [self.characters[done:start], new]
            sources += self.sources[done:start]
            done = start + length
            sources += [(self.sources[start][0], self.sources[done - 1][1])] * len(new)
        self.characters = "".join(pieces) + self.characters[done:]
        self.sources = sources + self.sources[done:]

    def with_single_spaces(self) -> "_Text":
        text = self.characters.rstrip()
        kept = [n for n, pair in enumerate(pairwise(" " + text)) if pair != (" ", " ")]
        return _Text("".join(text[n] for n in kept), [self.sources[n] for n in kept])


class Replacer:
    """Applies replacements to one transcript. Each is exact, of whole words, and made in order."""

    def __init__(self, replacements: Iterable[tuple[str, str]]) -> None:
        self._replacements = [(old, " ".join(new.split())) for old, new in replacements]
        self._allowance = ALLOWANCE
        self.has_work = bool(self._replacements)

    def apply(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        """The segments with their new words, which take the old ones' time. Empty ones go."""
        if not self.has_work:
            return tuple(segments)
        return tuple(each for run in _passages(segments) for each in self._in_passage(run))

    def _in_passage(self, segments: list[Segment]) -> list[Segment]:
        words = running_words(segments)
        heard = "".join(word.text for word in words)
        text = _Text(heard, [(n, n) for n, word in enumerate(words) for _ in word.text])
        self._allowance = min(self._allowance, ALLOWANCE) + ALLOWANCE_PER_CHARACTER * len(heard)
        for old, new in self._replacements:
            if old in text.characters and (starts := self._find(old, new, text.characters)):
                text.substitute(starts, len(old), new)
        if text.characters == heard:
            return segments
        homes = [n for n, segment in enumerate(segments) for _ in words_of(segment)]
        by_home = groupby(_words(text.with_single_spaces(), words), lambda pair: homes[pair[0]])
        return [_with_words(segments[home], [word for _, word in own]) for home, own in by_home]

    def _find(self, old: str, new: str, text: str) -> list[int]:
        starts, at = [], 0
        while (at := text.find(old, at)) >= 0:
            is_match = is_whole_word(text, at, at + len(old))
            self._allowance -= 1 + (len(new) if is_match else 0)
            if self._allowance < 0:
                raise InvalidOption(
                    "replacements make the text far too long. Check that they do not feed each "
                    "other.",
                    "replacements",
                )
            if is_match:
                starts.append(at)
            at += len(old) if is_match else 1
        return starts


def with_replacements(
    transcript: Transcript, replacements: Iterable[tuple[str, str]]
) -> Transcript:
    return replace(transcript, segments=Replacer(replacements).apply(transcript.segments))


def _passages(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    lengths = accumulate((len(segment.text) for segment in segments), initial=0)
    places = (
        (s.speaker, at // PASSAGE_CHARACTERS) for s, at in zip(segments, lengths, strict=False)
    )
    for _, run in groupby(zip(places, segments, strict=True), lambda pair: pair[0]):
        yield [segment for _, segment in run]


def _words(text: _Text, heard: Sequence[Word]) -> Iterator[tuple[int, Word]]:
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
