"""Time a script by the transcript of its recording, and say where the two part ways."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise

from rapidfuzz.distance import Levenshtein

from asr_server.errors import InvalidOption
from asr_server.text.words import bare, may_part
from asr_server.transcript import Segment, Span, Transcript, Word, seconds
from asr_server.transcripts.editing import skips
from asr_server.transcripts.editing.matching import Block
from asr_server.transcripts.editing.retiming import Retiming
from asr_server.transcripts.editing.script import Passage
from asr_server.transcripts.editing.script_words import ScriptWords, with_unspoken
from asr_server.transcripts.segments import running_words, sentences, split

FIRM_WORDS = 3  # so many equal words in a row show that the script is being followed
# Below these sizes, the model has more likely misheard than the speaker departed.
FEWEST_EXTRA_WORDS, FEWEST_OTHER_WORDS = 5, 8
MOST_LIKENESS = 0.4  # of the letters, for other words
LEAST_MATCHED = 0.15  # of the shorter side's words, or the script is another recording's
_GUESSED = "Their times are guesses."


def aligned(heard: Transcript, script: Sequence[Passage]) -> Transcript:
    """A transcript of exactly the script's words. Those not heard have a probability of 0.

    What was spoken is timed first, and the rest gets only pauses. An unspoken cue gets no time,
    since its place follows from its old one: see `cue_moves`.
    """
    written = ScriptWords(script)
    match = _matcher(running_words(heard.segments), written.texts)
    everything = range(len(written.texts))
    alike = skips.likenesses(match(everything))
    unheard = (own for own in written.asides if not skips.is_heard([alike[n] for n in own]))
    asides = {number for own in unheard for number in own}
    meant = [number for number in everything if number not in asides]
    _require_likeness(match(meant))
    kept = meant
    for find, groups in ((skips.skipped, written.sentences), (skips.stranded, written.parts)):
        unspoken = set(find(match(kept), [groups[number] for number in kept]))
        kept = [number for place, number in enumerate(kept) if place not in unspoken]
    timed = _timed(written, match(kept), kept, heard.duration)
    words = list(with_unspoken(written, timed, asides, heard.duration))
    # Words that had no time at all are set apart, so that subtitles need not show them.
    is_lost = [n not in timed and n not in asides and w.start == w.end for n, w in enumerate(words)]
    segments = _segments(heard, script, written, words, is_lost)
    warnings = (*_departures(match(meant), meant), *heard.warnings)
    return replace(heard, segments=tuple(segments), warnings=warnings)


def _matcher(heard: Sequence[Word], texts: Sequence[str]) -> Callable[[Sequence[int]], Retiming]:
    """A function that matches the speech to the words with some numbers, once for each choice."""
    match = cache(lambda numbers: Retiming(heard, [texts[number] for number in numbers]))
    return lambda numbers: match(tuple(numbers))


def _timed(
    written: ScriptWords, retiming: Retiming, numbers: Sequence[int], duration: int
) -> dict[int, Word]:
    """The words by their numbers. Those with no speech are left out, but for a few in prose."""
    words = _in_order(retiming.words(Span(0, duration), probability=0))
    timed = dict(zip(numbers, words, strict=True))
    for old, new, _ in retiming.blocks:
        if not old and (written.has_cues or len(new) >= FEWEST_EXTRA_WORDS):
            for place in new:
                del timed[numbers[place]]
    return timed


def _segments(
    heard: Transcript,
    script: Sequence[Passage],
    written: ScriptWords,
    words: Sequence[Word],
    is_lost: Sequence[bool],
) -> Iterator[Segment]:
    starts = [segment.start for segment in heard.segments]
    for passage, own in zip(script, written.passages, strict=True):
        first, *rest = words[own]
        said = (replace(first, text=first.text.lstrip()), *rest)
        source = heard.segments[max(0, bisect(starts, said[0].start) - 1)]
        whole = replace(source, start=said[0].start, end=said[-1].end, text=passage.text)
        whole = replace(whole, words=said, tokens=(), speech=(), cue=passage.cue)
        cuts = [] if passage.cue else _cuts(said, is_lost[own], source.language)
        yield from (part.spoken_by(part.words[0].speaker) for part in split(whole, said, cuts))


def _require_likeness(retiming: Retiming) -> None:
    matched = sum(len(block.new) for block in retiming.blocks if block.is_equal)
    shorter = min(len(retiming.heard), len(retiming.texts))
    if not retiming.heard:
        raise InvalidOption("No speech was found to align the script to. Check the file.", "file")
    if not shorter or (shorter >= FEWEST_OTHER_WORDS and matched < LEAST_MATCHED * shorter):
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


def _cuts(words: Sequence[Word], is_lost: Sequence[bool], language: str | None) -> list[int]:
    turns = {n for n, (a, b) in enumerate(pairwise(words), 1) if a.speaker != b.speaker}
    spaced = {n for n in turns if words[n].text[0].isspace()}
    edges = {n for n, (a, b) in enumerate(pairwise(is_lost), 1) if a != b}
    spaced |= {n for n in edges if may_part(words[n - 1].text, words[n].text)}
    cuts = spaced | {part.start for part in sentences(words, language)}
    # A closing aside has no time, and stays with the words before it.
    last = max(
        (n for n, word in enumerate(words) if is_lost[n] or word.start < word.end), default=0
    )
    return sorted(cut for cut in cuts if 0 < cut <= last)


def _departures(retiming: Retiming, numbers: Sequence[int]) -> Iterator[str]:
    """`numbers` has the place in the script of each of the matched words."""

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
        first, last = (numbers[new.start] + 1, numbers[new.stop - 1] + 1) if written else (0, 0)
        place = f"words {first} to {last} of the script, {_quoted(written)}"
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
