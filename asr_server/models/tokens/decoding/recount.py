"""Count a run of one digit from the audio.

A model gets the order of digits right, and loses count from about four of a kind. So the middle
rounds of the repetition are cut out of the audio, the model hears the rest, and the rounds that
were cut out are added to its text.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from asr_server.audio.repeats import repetitions
from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, Window
from asr_server.models.tokens.decoding import hints
from asr_server.models.tokens.decoding.hypothesis import Decoded, Hypothesis
from asr_server.models.tokens.decoding.passes import Passes
from asr_server.text.digit_strings import DigitString, all_strings, longest_run
from asr_server.text.words import Edit, bare

SHORTEST_RUN = 3  # in the text, for the audio to be searched
SURE_RUN = 4  # so many of a kind the model mostly counts rightly
# The rounds to leave at each end, in the order of trying. An outer one may be a neighbouring word
# that sounds alike. Each cuts out another number, so that rounds of two words never agree.
KEPT_ROUNDS = ((1, 2), (1, 1), (2, 2))
DIGIT_LETTERS = 5  # a digit takes as long to say
FARTHEST_SECONDS = 2.5  # between a repetition and the place of its run, as the text suggests it
KEPT_LETTERS = 0.9  # with fewer, other words were cut out too


class _Cut(NamedTuple):
    start: int  # frames of the window
    end: int
    rounds: int


def has_uncounted_run(decoded: Decoded) -> bool:
    return longest_run(decoded.hypothesis.digit_strings) > SURE_RUN and not decoded.is_counted


async def recounted(passes: Passes, decoded: Decoded) -> Decoded:
    """The decoding with its runs counted. Two counts must agree, and the model's own is one."""
    old = decoded.hypothesis
    if not passes.options.itn and not any(map(str.isdecimal, old.text)):
        return decoded  # a count is written in figures, and the caller asked for words
    found = repetitions(decoded.window.samples)
    counts, tried = [old], []
    for first, last in KEPT_ROUNDS:
        middles = (borders[first:-last] for borders in found)
        cuts = [
            _Cut(round(borders[0] / FRAME), round(borders[-1] / FRAME), len(borders) - 1)
            for borders in middles
            if len(borders) > 1
        ]
        if not cuts or cuts in tried:
            continue
        tried.append(cuts)
        if new := await _with_cuts(passes, decoded, cuts):
            if same := next((each for each in counts if _runs(each) == _runs(new)), None):
                return replace(decoded, hypothesis=same if same.complete else new, is_counted=True)
            counts.append(new)
    is_plausible = old.complete and longest_run(old.digit_strings) <= SURE_RUN
    return decoded if is_plausible or len(counts) == 1 else replace(decoded, hypothesis=counts[1])


async def _with_cuts(passes: Passes, decoded: Decoded, cuts: Sequence[_Cut]) -> Hypothesis | None:
    """The text with the count that these cuts give. None if they do not serve."""
    window, old = decoded.window, decoded.hypothesis
    shortened = window[: cuts[0].start]
    places = []  # of the cuts, in frames of speech
    for cut, following in zip(cuts, [*(cut.start for cut in cuts[1:]), len(window)], strict=True):
        places.append(int(shortened.is_speech.sum()))
        shortened += window[cut.end : following]
    new = await _decoded(passes, shortened, old.language)
    if not new.complete or (old.complete and not _differ_only_in_counts(old, new)):
        return None
    old_runs, new_runs, twins = _runs(old), _runs(new), _twins(old, new)
    expected = {
        number: at
        for number, at in enumerate(_places(new, shortened))
        if number in twins and len(old_runs[twins[number]]) >= SHORTEST_RUN
    }
    counted: dict[int, str] = {}
    for cut, place in zip(cuts, places, strict=True):
        distance, run = min(((abs(at - place), n) for n, at in expected.items()), default=(inf, 0))
        if distance > FARTHEST_SECONDS * FRAMES_PER_SECOND:
            return None
        counted[run] = counted.get(run, new_runs[run]) + new_runs[run][0] * cut.rounds
    if old.complete:  # it was heard whole, so only the counts are taken from the new text
        return _with_runs(passes, old, {twins[number]: run for number, run in counted.items()})
    return _with_runs(passes, new, counted)


def _with_runs(passes: Passes, hypothesis: Hypothesis, counted: dict[int, str]) -> Hypothesis:
    """With other runs in the place of those that have these numbers."""
    end = len(_runs(hypothesis))
    for string in reversed(_strings(hypothesis)):
        end -= len(string.runs)
        runs = [counted.get(number, run) for number, run in enumerate(string.runs, end)]
        if runs != string.runs:
            edit = Edit(string.start, string.end, string.with_runs(runs))
            hypothesis = hypothesis.edited(edit, passes.tokens_of)
    return hypothesis


def _twins(old: Hypothesis, new: Hypothesis) -> dict[int, int]:
    """For each new run, the number of the same run in the old text.

    A run has none if a digit beside it was heard as its own, since that would count as a round.
    """
    before, after = _order(old), _order(new)
    if not old.complete:  # a loop has cut it short
        return {
            n: n for n, (one, other) in enumerate(zip(before, after, strict=False)) if one == other
        }
    twins = {}
    for block in Levenshtein.opcodes(before, after):
        if block.tag == "equal":
            is_first = block.src_start == block.dest_start == 0
            is_last = (block.src_end, block.dest_end) == (len(before), len(after))
            for number in range(block.dest_start + (not is_first), block.dest_end - (not is_last)):
                twins[number] = number - block.dest_start + block.src_start
    return twins


async def _decoded(passes: Passes, window: Window, language: str | None) -> Hypothesis:
    """With the caller's hints, where a decoding without them shows that they did no harm."""
    passes.counts["retries"] += 1
    audio, options = await passes.encode(window, full_context=True), passes.hinted(window, language)
    plain = await passes.decode(window, audio, passes.unhinted, language)
    if options == passes.unhinted:
        return plain
    hinted = await passes.decode(window, audio, options, language)
    is_sound = hints.confirms(plain, hinted, options) and _runs(hinted) == _runs(plain)
    return hinted if is_sound else plain


def _strings(hypothesis: Hypothesis) -> list[DigitString]:
    """With its rounds cut out, a long string may be short, or look like a round number."""
    return all_strings(hypothesis.spelling, hypothesis.language)


def _runs(hypothesis: Hypothesis) -> list[str]:
    return [run for string in _strings(hypothesis) for run in string.runs]


def _differ_only_in_counts(old: Hypothesis, new: Hypothesis) -> bool:
    old_letters, new_letters = (sum(_letters_between(each)) for each in (old, new))
    is_whole = new_letters >= KEPT_LETTERS * old_letters - DIGIT_LETTERS
    return is_whole and Levenshtein.distance(_order(old), _order(new)) <= 1  # "for" for "four"


def _order(hypothesis: Hypothesis) -> str:
    """Each run's digit."""
    return "".join(run[0] for run in _runs(hypothesis))


def _letters_between(hypothesis: Hypothesis) -> list[int]:
    """How many letters come before each digit string, and after the last."""
    strings, text = _strings(hypothesis), hypothesis.spelling
    starts, ends = [0, *(s.end for s in strings)], [*(s.start for s in strings), len(text)]
    return [len(bare(text[start:end])) for start, end in zip(starts, ends, strict=True)]


def _places(hypothesis: Hypothesis, window: Window) -> list[float]:
    """For each run, the frames of speech before its middle, if all letters take the same time."""
    found, letters = [], 0
    between = _letters_between(hypothesis)
    for number, string in enumerate(_strings(hypothesis)):
        letters += between[number]
        for run in string.runs:
            found.append(letters + DIGIT_LETTERS * len(run) / 2)
            letters += DIGIT_LETTERS * len(run)
    frames_per_letter = window.is_speech.sum() / max(1, letters + between[-1])
    return [at * frames_per_letter for at in found]
