"""New times for the user's own cues.

The speech shows how far the old times are off at each place, and every cue moves by that much. So
cues keep their lengths, those with no speech keep their places, and right times stay as they are.
Where a moved start or end does not fit its speech, the speech decides.
"""

import sys
from bisect import bisect, bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import median

from asr_server.text.words import columns
from asr_server.transcript import SAMPLE_RATE, Segment, Span
from asr_server.transcripts.formats.cue_times import (
    GAP,
    INSTANT,
    SHORTEST,
    reading_time,
    shown,
    unseen,
)
from asr_server.transcripts.formats.cues import LONG_PAUSE, own_cue
from asr_server.transcripts.formats.layout import CueLimits
from asr_server.transcripts.segments import is_heard, is_unheard

MILLISECOND = SAMPLE_RATE // 1000
# How a cue may differ from its speech and still be right. People set cues early rather than late.
MOST_EARLY, MOST_LATE = 500 * MILLISECOND, 250 * MILLISECOND
MOST_CUT_SHORT, MOST_LINGERING = 400 * MILLISECOND, 3 * SAMPLE_RATE
NO_SHIFT = range(-150 * MILLISECOND, 300 * MILLISECOND)  # the model's own error, and a lead-in
NEIGHBOURS = 4  # on each side, that vote on a cue's shift
BASELINE = 20 * SAMPLE_RATE  # between two cues that show a rate
RATES = (0.02, 0.3)  # another frame rate is off by a share in this range. Shifts follow less
MOST_SLIDE = 2 * SAMPLE_RATE  # of a cue with no speech, to get clear of its neighbour
LEAST_SHOWN = 300 * MILLISECOND


class Drift:
    """How the old times relate to the recording: one rate, and a shift that may vary."""

    def __init__(self, starts: Sequence[tuple[int, int]]) -> None:
        """`starts` has the old time and the time of the speech, for some cues."""
        starts = sorted(starts)
        self._old = [old for old, _ in starts]
        later = (bisect_left(self._old, old + BASELINE) for old in self._old)
        pairs = [(a, starts[b]) for a, b in zip(starts, later, strict=True) if b < len(starts)]
        rate = median([(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairs] or [1])
        self._rate = rate if RATES[0] < abs(rate - 1) < RATES[1] else 1
        own = [round(new - self._rate * old) for old, new in starts]
        size = 2 * NEIGHBOURS + 1
        firsts = (max(0, min(n - NEIGHBOURS, len(own) - size)) for n in range(len(own)))
        shifts = (round(median(own[first : first + size])) for first in firsts)
        self._shifts = [0 if self._rate == 1 and shift in NO_SHIFT else shift for shift in shifts]

    def moved(self, old: Span) -> Span:
        """The span, moved as the nearest of the cues."""
        place = bisect(self._old, old.start)
        near = range(max(0, place - 1), min(place + 1, len(self._old)))
        nearest = min(near, key=lambda n: abs(self._old[n] - old.start), default=None)
        shift = 0 if nearest is None else self._shifts[nearest]
        return Span(*(round(self._rate * time) + shift for time in old))


class Moves:
    """The new times of a file's cues, in `spans`."""

    def __init__(
        self, old: Sequence[Span], segments: Mapping[int, Segment], limits: CueLimits, duration: int
    ) -> None:
        """`segments` has the alignment of each cue that has words, by the cue's number."""
        self._old, self._segments, self._limits = old, segments, limits
        heard = {n: segment for n, segment in segments.items() if not is_unheard(segment)}
        anchors = [n for n, segment in heard.items() if _opens(segment)] or list(heard)
        drift = Drift([(old[n].start, heard[n].start) for n in anchors])
        self._moved = [drift.moved(span) for span in old]
        fitting = sum(_start_fits(self._moved[n], heard[n]) for n in anchors)
        self._is_orderly = 2 * fitting > len(anchors)  # or the old times say little
        self.spoken = self._spoken([n for n in segments if self._has_speech(n)], duration)
        self.spans: list[Span] = []
        for is_spoken, run in groupby(range(len(old)), self.spoken.__contains__):
            numbers = list(run)
            self.spans += (self.spoken[n] for n in numbers) if is_spoken else self._between(numbers)

    def _has_speech(self, number: int) -> bool:
        """A cue of which no word was heard may be misheard, or a sign that was fitted to speech."""
        segment, moved = self._segments[number], self._moved[number]
        is_there = segment.start < moved.end and moved.start < segment.end
        is_misheard = segment.start < segment.end and (is_there or not self._is_orderly)
        return is_misheard or not is_unheard(segment)

    def _spoken(self, numbers: list[int], duration: int) -> dict[int, Span]:
        cues = [own_cue(self._segments[number]) for number in numbers]
        usual = shown(cues, self._limits, duration)
        spans = {}
        for number, cue in zip(numbers, usual, strict=True):
            segment, moved = self._segments[number], self._moved[number]
            start = moved.start if self._is_orderly and _start_fits(moved, segment) else cue.start
            keeps_end = self._is_orderly and self._limits.keeps_lengths
            end = moved.end if keeps_end and _end_fits(moved, segment) else cue.end
            spans[number] = Span(max(0, start), end)
        reached = 0
        for number, following in zip(numbers, [*numbers[1:], None], strict=False):
            start, end = max(reached, spans[number].start), spans[number].end
            if following is not None and not self._overlap(number, following, spans):
                apart = self._old[following].start - self._old[number].end
                end = min(end, spans[following].start - (apart if 0 <= apart < GAP else GAP))
            spans[number] = Span(start, max(end, start + SHORTEST))
            reached = start
        return spans

    def _overlap(self, first: int, second: int, spans: Mapping[int, Span]) -> bool:
        """Whether the author showed two cues together, and both have kept their times."""
        is_kept = all(spans[number] == self._moved[number] for number in (first, second))
        return is_kept and self._old[second].start < self._old[first].end

    def _between(self, numbers: list[int]) -> Iterator[Span]:
        """Times for a run of cues with no speech. They get only what the spoken ones leave."""
        old = self._old
        before, after = (n if n in self.spoken else None for n in (numbers[0] - 1, numbers[-1] + 1))
        # What began or ended together with a neighbour still does.
        neighbours = (number for number in (after, before) if number is not None)
        ties = dict(tie for n in neighbours for tie in zip(old[n], self.spoken[n], strict=True))
        last = None  # the latest of the run that is shown, with its number
        for number in numbers:
            earliest, latest = self._room(number, before, after)
            if last and self._follows(number, last[0]):
                earliest = max(earliest, last[1].end)
            span = self._fitted(number, self._wanted(number, ties), earliest, latest)
            if number in self._segments and span.end - span.start > INSTANT:
                last = number, span
            yield span

    def _room(self, number: int, before: int | None, after: int | None) -> Span:
        """What two spoken cues leave for one between them. A sign may overlap them as it did."""
        earliest, latest = 0, sys.maxsize
        if before is not None and self._follows(number, before):
            earliest = self.spoken[before].end
        if after is not None and self._follows(after, number):
            latest = max(earliest, self.spoken[after].start)
        return Span(earliest, latest)

    def _follows(self, number: int, other: int) -> bool:
        is_copy = number not in self._segments or other not in self._segments
        return self._old[number].start >= self._old[other].end or not (self._is_orderly or is_copy)

    def _wanted(self, number: int, ties: Mapping[int, int]) -> Span:
        old, moved = self._old[number], self._moved[number]
        if old.start < old.end:
            ties = ties if self._is_orderly or number not in self._segments else {}
            start = ties.get(old.start, moved.start)
            return Span(start, max(start, ties.get(old.end, start + moved.end - moved.start)))
        if number in self._segments:  # it had no time, and needs some
            needed = reading_time(columns(self._segments[number].text), self._limits)
            return Span(0, round(max(self._limits.min_cue_seconds, needed) * SAMPLE_RATE))
        return moved if old.end else old  # ASS keeps its templates at 0

    def _fitted(self, number: int, wanted: Span, earliest: int, latest: int) -> Span:
        """The wanted span, slid into the room. With no room, a cue is not seen."""
        length = max(0, wanted.end - wanted.start)
        start = max(earliest, min(wanted.start, latest - length))
        end = min(start + length, latest)
        old = self._old[number]
        if number not in self._segments:
            return Span(start, max(start + INSTANT, end) if old.start < old.end else start)
        is_far = self._is_orderly and old.start < old.end and abs(start - wanted.start) > MOST_SLIDE
        is_far = is_far and min(wanted.end, latest) - max(wanted.start, earliest) < LEAST_SHOWN
        if is_far or end - start < min(length, LEAST_SHOWN) or not length:
            return unseen(min(earliest, latest), latest)
        return Span(start, end)


def _opens(segment: Segment) -> bool:
    """Whether the segment starts with a word that was heard, so that its start is no guess."""
    return is_heard(next((w for w in segment.words if w.start < w.end), segment.words[0]))


def _speech(segment: Segment) -> tuple[Span, Span]:
    """The span of the heard words, and that without a lone word at an end, which may be astray."""
    words = list(filter(is_heard, segment.words)) or segment.words
    first, last = words[0], words[-1]
    if len(words) > 2:
        first = words[1] if words[1].start - first.end >= LONG_PAUSE else first
        last = words[-2] if last.start - words[-2].end >= LONG_PAUSE else last
    return Span(words[0].start, words[-1].end), Span(first.start, last.end)


def _covers(span: Span, speech: Span) -> bool:
    return span.start <= speech.start + MOST_LATE and span.end >= speech.end - MOST_CUT_SHORT


def _start_fits(span: Span, segment: Segment) -> bool:
    """A cue that opens with something unheard, such as a sound, may start long before."""
    whole, sure = _speech(segment)
    is_near = whole.start - MOST_EARLY <= span.start <= sure.start + MOST_LATE
    return is_near or (not is_heard(segment.words[0]) and _covers(span, sure))


def _end_fits(span: Span, segment: Segment) -> bool:
    whole, sure = _speech(segment)
    is_near = sure.end - MOST_CUT_SHORT <= span.end <= whole.end + MOST_LINGERING
    is_open = not is_heard(segment.words[-1]) and _covers(span, sure)
    return span.start < span.end and (is_near or is_open)
