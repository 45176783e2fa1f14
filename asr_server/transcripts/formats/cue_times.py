"""When each cue is shown. Pauses are used to give the reader time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from asr_server.transcript import SAMPLE_RATE, Span
from asr_server.transcripts.formats.layout import CueLimits

GAP = SAMPLE_RATE * 80 // 1000  # between cues, so that the eye notices the change
LINGER = SAMPLE_RATE  # after the speech, at most
LEAD = SAMPLE_RATE // 4  # before it, at most, and only for a cue that would flash by
SHORTEST = SAMPLE_RATE // 25  # one frame
INSTANT = SAMPLE_RATE // 1000  # the least that a subtitle file can say
CROSSTALK = SAMPLE_RATE // 4  # speakers who overlap by more than this are shown together


@dataclass(frozen=True)
class Cue:
    start: int
    end: int
    lines: tuple[str, ...]
    width: int  # of all its text, in columns
    speaker: str | None = None
    is_styled: bool = False  # it is the user's own, so its <i>, <b> and <u> are meant
    is_right_to_left: bool = False


def reading_time(width: int, limits: CueLimits) -> float:
    return width / limits.max_chars_per_second


def shown(spoken: Sequence[Cue], limits: CueLimits, duration: int) -> list[Cue]:
    """The cues with the times at which they are shown. `spoken` has the speech's, in order."""
    cues: list[Cue] = []
    longest = math.floor(limits.max_cue_seconds * SAMPLE_RATE)
    least = min(longest, round(limits.min_cue_seconds * SAMPLE_RATE))
    for number, cue in enumerate(spoken):
        following = spoken[number + 1] if number + 1 < len(spoken) else None
        latest = following.start - GAP if following else max(duration, cue.end)
        if following and _is_crosstalk(cue, following):
            latest = cue.end
        needed = max(least, round(reading_time(cue.width, limits) * SAMPLE_RATE))
        end = min(latest, cue.end + LINGER, max(cue.end, cue.start + min(needed, longest)))
        earliest = cues[-1].end + GAP if cues else 0
        if cues and _is_crosstalk(spoken[number - 1], cue):
            earliest = cue.start
        start = max(earliest, cue.start - LEAD, min(cue.start, end - least))
        end = end if cue.is_styled else min(end, start + longest)
        cues.append(replace(cue, start=start, end=max(end, start + SHORTEST)))
    return cues


def unseen(after: int, before: int) -> Span:
    """The times for text that has no room between two cues. They avoid a video's round times."""
    start = min(after + INSTANT, before)
    return Span(start, start + INSTANT)


def gathered(spoken: Sequence[Cue]) -> list[Cue]:
    """Join cues that have no time at all into one, so that they delay no spoken cue."""
    found = []
    for _, run in groupby(spoken, lambda cue: cue.start if cue.start == cue.end else object()):
        cues = list(run)
        lines = tuple(line for cue in cues for line in cue.lines)
        found.append(replace(cues[0], lines=lines, is_styled=all(c.is_styled for c in cues)))
    return found


def _is_crosstalk(cue: Cue, following: Cue) -> bool:
    return cue.speaker != following.speaker and cue.end - following.start > CROSSTALK
