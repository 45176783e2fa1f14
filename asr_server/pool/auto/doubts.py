"""What Whisper is asked about again, and what becomes of its answer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
import regex

from asr_server.audio.window import FRAME, Window
from asr_server.messages import Outcome
from asr_server.pool.auto.policy import SURE
from asr_server.text.fillers import without_fillers
from asr_server.text.numbers import Draft
from asr_server.text.words import bare
from asr_server.transcript import SAMPLE_RATE, Segment, spoken_probabilities
from asr_server.transcripts.editing.rewriting import rewritten

# Over any run of so many tokens, a lower mean shows another language. An unsure word or two is no
# cause to ask, since Whisper gets those wrong more often still.
DOUBTED, RUN_TOKENS, FEWEST_JUDGED_TOKENS = 0.75, 8, 5
SHORTEST_PAUSE = SAMPLE_RATE * 3 // 10  # at which a window may be cut

# A conformer drops and doubles digits, and is sure of the result.
_HARD_NUMBER = regex.compile(
    r"""(?x) \d\W{0,2}\d\W{0,2}\d | \d\W{1,2}\d  # three digits, or two numbers in a row
    | \d(?!(?:st|nd|rd|th)\b)\p{Latin} | \p{Latin}\d  # half written
    | (?:uary|March|April|May|June|July|August|ber)\ \d  # a date
    | \p{Sc} | \d\ cent\b  # Granite writes that for "percent" too
    """
)
# Granite may also end a sentence with a domain that nobody said, as in "March.au".
_ADDRESS = regex.compile(r"(?i:\bdot ?(?:com|org|net)\b)|\w@|\w\.[a-z]{2}")


class Doubt(NamedTuple):
    window: Window  # the whole, or a part
    segments: slice  # of the first opinion, that were spoken in it
    is_about_numbers: bool = False

    def widened(self, whole: Window) -> "Doubt":
        return self._replace(window=whole, segments=slice(None))


def doubt_about(window: Window, first: Outcome) -> Doubt | None:
    """All of a window that the model is unsure of, or else its sentences with hard numbers."""
    odds = spoken_probabilities(first.segments)
    runs = (odds[at : at + RUN_TOKENS] for at in range(max(1, len(odds) - RUN_TOKENS + 1)))
    is_unsure = len(odds) >= FEWEST_JUDGED_TOKENS and min(map(fmean, runs)) < DOUBTED
    if first.warnings or not odds or is_unsure:
        return Doubt(window, slice(None))
    cuts = _cuts(window, first.segments)
    texts = [_in_figures(first.segments[start:end]) for (start, _), (end, _) in pairwise(cuts)]
    has_digit = [any(map(str.isdecimal, text)) for text in texts]
    hard = [
        number
        for number, text in enumerate(texts)
        # A number may go on after a pause.
        if _ADDRESS.search(text) or (has_digit[number] and _is_hard(texts[number : number + 2]))
    ]
    if not hard:
        return None
    low, high = hard[0], hard[-1] + 1
    while low and has_digit[low - 1]:
        low -= 1
    while high < len(texts) and has_digit[high]:
        high += 1
    (start, from_frame), (end, to_frame) = cuts[low], cuts[high]
    return Doubt(
        window[from_frame:to_frame], slice(start, end), not any(map(_ADDRESS.search, texts))
    )


def without_ums(outcome: Outcome) -> Outcome:
    language = next((segment.language for segment in outcome.segments), None)
    kept = rewritten(
        outcome.segments, lambda text: text.edit(without_fillers(text.characters, language))
    )
    return replace(outcome, segments=kept)


def settled(first: Outcome, doubt: Doubt, second: Outcome) -> Outcome:
    """With Whisper's text for the part, unless that only confirms the first's numbers, or has lost
    words that the first is sure of."""
    old, new = first.segments[doubt.segments], second.segments
    if doubt.is_about_numbers and _numbers(old) == _numbers(new):
        return first + Outcome(warnings=second.warnings, counts=second.counts)
    old_length, new_length = (len(bare(_in_figures(each))) for each in (old, new))
    has_lost = new_length < (old_length if second.warnings else old_length / 2)
    if has_lost and fmean(spoken_probabilities(old) or [0]) >= SURE:
        return first + Outcome(warnings=second.warnings, counts=second.counts)
    if len(old) == len(first.segments):
        return replace(second, voices=first.voices)
    segments = list(first.segments)
    segments[doubt.segments] = new
    return replace(first, segments=tuple(segments)) + replace(second, segments=(), wordless=())


def _is_hard(texts: Sequence[str]) -> bool:
    """Whether such a number starts in the first of the texts."""
    found = _HARD_NUMBER.search(" ".join(texts))
    return bool(found) and found.start() < len(texts[0])


def _cuts(window: Window, segments: Sequence[Segment]) -> list[tuple[int, int]]:
    """The segment and the frame at the window's edges, and after each pause between segments."""
    cuts = [(0, 0)]
    for number, (before, after) in enumerate(pairwise(segments), 1):
        start, end = window.positions.searchsorted([before.end // FRAME, after.start // FRAME])
        quiet = start + np.flatnonzero(~window.is_speech[start:end])
        if len(quiet) and after.start - before.end >= SHORTEST_PAUSE:
            cuts.append((number, int(quiet[len(quiet) // 2])))
    return [*cuts, (len(segments), len(window))]


def _numbers(segments: Sequence[Segment]) -> list[str]:
    return [word.strip(".,;:?!") for word in regex.findall(r"\S*\d\S*", _in_figures(segments))]


def _in_figures(segments: Sequence[Segment]) -> str:
    return " ".join(Draft(segment.text, segment.language).text for segment in segments)
