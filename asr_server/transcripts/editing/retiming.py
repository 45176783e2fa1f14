"""Give a new text the times of the words that were heard."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from asr_server.text.words import bare, ends_clause, split_words
from asr_server.transcript import SAMPLE_RATE, Span, Word
from asr_server.transcripts.editing.matching import Block, match
from asr_server.transcripts.estimates import shared_by_letters

UNHEARD_WORD = SAMPLE_RATE * 3 // 10  # what one is given of a pause, at most
PAUSE = SAMPLE_RATE // 2  # other wordings are kept to their own side of one


class Retiming:
    """A match between heard words and a new text, from which the text gets its times."""

    def __init__(self, heard: Sequence[Word], texts: Sequence[str]) -> None:
        """`texts` are from `split_words`. A word that was heard may hold several of those."""
        self.texts = texts
        self.heard: list[Word] = []
        self._sources: list[int] = []  # for each of those, the word that it is a part of
        for number, word in enumerate(heard):
            parts = split_words(word.text)
            spans = shared_by_letters(Span(word.start, word.end), parts)
            self.heard += (
                replace(word, start=start, end=end, text=text)
                for (start, end), text in zip(spans, parts, strict=True)
            )
            self._sources += [number] * len(parts)
        self.blocks = match([bare(word.text) for word in self.heard], list(map(bare, texts)))

    def words(self, bounds: Span, probability: float) -> list[Word]:
        """A timed word for each text. Those that were not heard get this `probability`."""
        words = []
        for block in self.blocks:
            texts = self.texts[block.new.start : block.new.stop]
            old = self.heard[block.old.start : block.old.stop]
            if texts and len(texts) == len(old):
                chances = [word.probability if block.is_equal else probability for word in old]
                words += [
                    replace(word, text=text, probability=chance)
                    for word, text, chance in zip(old, texts, chances, strict=True)
                ]
            elif texts:
                if old:
                    spans = _over_speech(old, texts)
                else:
                    spans = shared_by_letters(self._in_pause(block, bounds), texts)
                near = self.heard[min(block.old.start, len(self.heard) - 1)]
                words += [
                    Word(start, end, text, probability, near.speaker)
                    for (start, end), text in zip(spans, texts, strict=True)
                ]
        return words

    def rejoined(self, words: Sequence[Word]) -> Iterator[Word]:
        """The result of `words`, with the untouched parts of each heard word together again."""
        sources = {
            new: self._sources[old]
            for block in self.blocks
            if block.is_equal
            for old, new in zip(block.old, block.new, strict=True)
        }
        starts = [n for n in range(len(words)) if sources.get(n, -1) != sources.get(n - 1, -2)]
        for start, end in pairwise([*starts, len(words)]):
            text = "".join(word.text for word in words[start:end])
            yield replace(words[start], end=words[end - 1].end, text=text)

    def _in_pause(self, block: Block, bounds: Span) -> Span:
        """The time for words that were not heard: in the pause, beside the rest of their clause."""
        place, first = block.old.start, block.new.start
        start = self.heard[place - 1].end if place else bounds.start
        end = max(start, self.heard[place].start if place < len(self.heard) else bounds.end)
        length = min(end - start, UNHEARD_WORD * len(block.new))
        leads = place < len(self.heard) and (not first or ends_clause(self.texts[first - 1]))
        return Span(end - length, end) if leads else Span(start, start + length)


def _over_speech(heard: Sequence[Word], texts: Sequence[str]) -> list[tuple[int, int]]:
    """Share the time of heard words among other words, which part where the speech pauses."""
    said, written = _shares([word.text for word in heard]), _shares(texts)
    middles = [(start + end) / 2 for start, end in pairwise(written)]
    spans: list[tuple[int, int]] = []
    start = heard[0].start
    for place, (before, after) in enumerate(pairwise(heard), 1):
        cut = bisect(middles, said[place])
        if after.start - before.end >= PAUSE and len(spans) < cut < len(texts):
            spans += shared_by_letters(Span(start, before.end), texts[len(spans) : cut])
            start = after.start
    return spans + shared_by_letters(Span(start, heard[-1].end), texts[len(spans) :])


def _shares(texts: Sequence[str]) -> list[float]:
    """The share of all the letters that comes before each text, and then 1."""
    marks = list(accumulate((len(bare(text)) + 1 for text in texts), initial=0))
    return [mark / marks[-1] for mark in marks]
