"""Find the parts of a script that nobody says, so that they take no time from the rest."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from statistics import fmean

import regex
from rapidfuzz.distance import Levenshtein

from asr_server.text.words import bare
from asr_server.transcripts.editing.retiming import Retiming
from asr_server.transcripts.segments import SEGMENT_PAUSE

FEWEST_SKIPPED_WORDS = 5  # fewer are more likely to have been missed by the model
LEAST_LIKENESS = 0.45  # between a sentence's words and those heard. A heuristic
FIRM_WORDS = 4  # so many equal words in a row show that a sentence was at least begun

# A sound or a direction in brackets, or a speaker's name before a colon.
_ASIDE = regex.compile(
    r"""
    \[ [^\[\]]*+ \] | \( [^()]*+ \) | （ [^（）]*+ ） | 【 [^【】]*+ 】
    | (?: ^ [-\s]*+ \p{Lu} \w*+ | \b (?: \p{Lu}{2,9}+ \.? \s )? \p{Lu}++ ) (?: \s \d++ )? : (?!\S)
    """,
    regex.VERBOSE,
)


def without_asides(text: str) -> str:
    return str(_ASIDE.sub("", text))


def asides(words: Sequence[str]) -> Iterator[list[int]]:
    """The numbers of the words in each of a passage's asides. One with no letters is all aside."""
    text = "".join(words)
    if not bare(text):
        yield list(range(len(words)))
        return
    owners = {at: found.start() for found in _ASIDE.finditer(text) for at in range(*found.span())}
    starts = accumulate(map(len, words), initial=0)
    letters = [
        at + word.index(next(filter(str.isalnum, word), ""))
        for at, word in zip(starts, words, strict=False)
    ]
    for owner, own in groupby(range(len(words)), lambda number: owners.get(letters[number])):
        if owner is not None:
            yield list(own)


def likenesses(retiming: Retiming) -> list[float | None]:
    """For each word of the text: how like it is to what was heard there, if anything was."""
    found: list[float | None] = []
    for old, new, is_equal in retiming.blocks:
        said = bare("".join(word.text for word in retiming.heard[old.start : old.stop]))
        written = bare("".join(retiming.texts[new.start : new.stop]))
        likeness = 1 if is_equal else Levenshtein.normalized_similarity(said, written)
        found += [likeness if old else None] * len(new)
    return found


def is_heard(likenesses: Sequence[float | None]) -> bool:
    runs = (len(list(run)) for likeness, run in groupby(likenesses) if likeness == 1)
    is_begun = max(runs, default=0) >= FIRM_WORDS
    return is_begun or fmean(likeness or 0 for likeness in likenesses) >= LEAST_LIKENESS


def skipped(retiming: Retiming, sentences: Sequence[int], /) -> Iterator[int]:
    """The numbers of the words in skipped sentences. `sentences` has each word's sentence.

    A long skip has words in common with any speech by chance, so sentences are judged whole.
    Those that are unlike the speech, but about as long, were misheard or reworded.
    """
    found = likenesses(retiming)
    parts = (list(own) for _, own in groupby(range(len(found)), sentences.__getitem__))
    for heard, run in groupby(parts, lambda part: is_heard([found[n] for n in part])):
        numbers = [number for part in run for number in part]
        paired = sum(found[number] is not None for number in numbers)
        if not heard and len(numbers) >= FEWEST_SKIPPED_WORDS and 2 * paired < len(numbers):
            yield from numbers


def stranded(retiming: Retiming, parts: Sequence[int], /) -> Iterator[int]:
    """The numbers of words that were matched to the next or last sentence's misheard speech.

    That shows by a long pause between them and their own sentence. `parts` has each word's.
    """
    heard = retiming.heard
    for old, new, is_equal in retiming.blocks:
        if is_equal or not old or not new or parts[new[0]] == parts[new[-1]]:
            continue
        pauses_before, pauses_after = (
            not 0 < place < len(heard) or heard[place].start - heard[place - 1].end >= SEGMENT_PAUSE
            for place in (old.start, old.stop)
        )
        beyond = new.start - 1 if pauses_before else new.stop
        if pauses_before != pauses_after and 0 <= beyond < len(parts):
            yield from (number for number in new if parts[number] == parts[beyond])
