"""Time a script by the transcript of its recording, and say where the two part ways."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, pairwise

from rapidfuzz.distance import Levenshtein

from asr_server.errors import InvalidOption
from asr_server.text.words import bare, separator, split_words
from asr_server.transcript import Segment, Span, Transcript, Word, seconds
from asr_server.transcripts.editing.matching import Block
from asr_server.transcripts.editing.retiming import Retiming
from asr_server.transcripts.editing.script import Passage
from asr_server.transcripts.segments import running_words, sentences, split

FIRM_WORDS = 3  # so many equal words in a row show that the script is being followed
# Below these sizes, the model has more likely misheard than the speaker departed.
FEWEST_EXTRA_WORDS, FEWEST_OTHER_WORDS = 5, 8
MOST_LIKENESS = 0.4  # of the letters, for other words
LEAST_MATCHED = 0.15  # of the shorter side's words, or the script is another recording's
_GUESSED = "Their times are guesses."


def aligned(heard: Transcript, script: Sequence[Passage]) -> Transcript:
    """A transcript of exactly the script's words. Those not heard have a probability of 0."""
    texts = [split_words(passage.text) for passage in script]
    for own, before in zip(texts[1:], script, strict=False):
        own[0] = separator(before.text, own[0]) + own[0]
    retiming = Retiming(running_words(heard.segments), [text for own in texts for text in own])
    _require_likeness(retiming)
    words = iter(_in_order(retiming.words(Span(0, heard.duration), probability=0)))
    starts = [segment.start for segment in heard.segments]
    segments: list[Segment] = []
    for passage, own in zip(script, texts, strict=True):
        first, *rest = islice(words, len(own))
        said = (replace(first, text=first.text.lstrip()), *rest)
        source = heard.segments[max(0, bisect(starts, said[0].start) - 1)]
        whole = replace(source, start=said[0].start, end=said[-1].end, text=passage.text)
        whole = replace(whole, words=said, tokens=(), speech=(), cue=passage.cue)
        parts = [whole] if passage.cue else split(whole, said, _cuts(said, source.language))
        segments += (part.spoken_by(part.words[0].speaker) for part in parts)
    warnings = (*_departures(retiming), *heard.warnings)
    return replace(heard, segments=tuple(segments), warnings=warnings)


def _require_likeness(retiming: Retiming) -> None:
    matched = sum(len(block.new) for block in retiming.blocks if block.is_equal)
    shorter = min(len(retiming.heard), len(retiming.texts))
    if not shorter:
        raise InvalidOption("No speech was found to align the script to. Check the file.", "file")
    if shorter >= FEWEST_OTHER_WORDS and matched < LEAST_MATCHED * shorter:
        raise InvalidOption(
            "The script has hardly any of the words that are spoken. Check that it belongs to this "
            "recording and is in its language, or set language.",
            "text",
        )


def _in_order(words: Sequence[Word]) -> Iterator[Word]:
    """The words with no overlaps, which two channels may have and a script may not."""
    reached = 0
    for word in words:
        start = max(reached, word.start)
        reached = max(start, word.end)
        yield replace(word, start=start, end=reached)


def _cuts(words: Sequence[Word], language: str | None) -> list[int]:
    turns = {n for n, (a, b) in enumerate(pairwise(words), 1) if a.speaker != b.speaker}
    spaced = {n for n in turns if words[n].text[0].isspace()}
    return sorted(spaced | {part.start for part in sentences(words, language)} - {0})


def _departures(retiming: Retiming) -> Iterator[str]:
    def is_firm(block: Block) -> bool:
        return block.is_equal and len(block.new) >= FIRM_WORDS

    heard = retiming.heard
    for firm, run in groupby(retiming.blocks, is_firm):
        loose = [block for block in run if not block.is_equal]
        if firm or not loose:
            continue
        old = slice(loose[0].old.start, loose[-1].old.stop)
        new = slice(loose[0].new.start, loose[-1].new.stop)
        said, written = [word.text for word in heard[old]], retiming.texts[new]
        start = heard[old.start].start if said else heard[old.start - 1].end if old.start else 0
        at = f"{seconds(start):.1f}" + (f"-{seconds(heard[old][-1].end):.1f} s" if said else " s")
        place = f"words {new.start + 1} to {new.stop} of the script, {_quoted(written)}"
        letters = (bare("".join(side)) for side in (said, written))
        is_unlike = Levenshtein.normalized_similarity(*letters) < MOST_LIKENESS
        if min(len(said), len(written)) >= FEWEST_OTHER_WORDS and is_unlike:
            yield f"At {at} the speech, {_quoted(said)}, differs from {place}. {_GUESSED}"
        elif len(written) - len(said) >= FEWEST_EXTRA_WORDS:
            yield f"At {at} no speech was heard for {place}. {_GUESSED}"
        elif len(said) - len(written) >= FEWEST_EXTRA_WORDS:
            yield f"The speech at {at}, {_quoted(said)}, is not in the script."


def _quoted(words: Sequence[str]) -> str:
    shown = [*words[:6], " ... ", *words[-3:]] if len(words) > 10 else words
    return '"' + " ".join("".join(shown).split())[:200] + '"'
