"""Count a run of one digit from the audio.

A model gets the order of digits right, and loses count from about four of a kind. So the middle
rounds of the repetition are cut out of the audio, the model hears the rest, and the rounds that
were cut out are added to its text.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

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
    strings = _strings(new)
    if not new.complete or (old.complete and not _differ_only_in_counts(old, new)):
        return None
    runs = [string.runs for string in strings]
    # The old text has the same runs in the same order, unless a loop has cut it short.
    expected = [
        (at, string, number)
        for (at, string, number), run in zip(_places(new, shortened), _runs(old), strict=False)
        if len(run) >= SHORTEST_RUN and runs[string][number][0] == run[0]
    ]
    for cut, place in zip(cuts, places, strict=True):
        distance, string, run = min(
            ((abs(at - place), s, n) for at, s, n in expected), default=(np.inf, 0, 0)
        )
        if distance > FARTHEST_SECONDS * FRAMES_PER_SECOND:
            return None
        runs[string][run] += runs[string][run][0] * cut.rounds
    for each, own in reversed(list(zip(strings, runs, strict=True))):
        if own != each.runs:
            new = new.edited(Edit(each.start, each.end, each.with_runs(own)), passes.tokens_of)
    return new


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
    return is_whole and [run[0] for run in _runs(old)] == [run[0] for run in _runs(new)]


def _letters_between(hypothesis: Hypothesis) -> list[int]:
    """How many letters come before each digit string, and after the last."""
    strings, text = _strings(hypothesis), hypothesis.spelling
    starts, ends = [0, *(s.end for s in strings)], [*(s.start for s in strings), len(text)]
    return [len(bare(text[start:end])) for start, end in zip(starts, ends, strict=True)]


def _places(hypothesis: Hypothesis, window: Window) -> list[tuple[float, int, int]]:
    """For each run: the frames of speech before its middle, if all letters take the same time, and
    the numbers of its string and of the run in that."""
    found, letters = [], 0
    between = _letters_between(hypothesis)
    for number, string in enumerate(_strings(hypothesis)):
        letters += between[number]
        for place, run in enumerate(string.runs):
            found.append((letters + DIGIT_LETTERS * len(run) / 2, number, place))
            letters += DIGIT_LETTERS * len(run)
    frames_per_letter = window.is_speech.sum() / max(1, letters + between[-1])
    return [(at * frames_per_letter, number, place) for at, number, place in found]
