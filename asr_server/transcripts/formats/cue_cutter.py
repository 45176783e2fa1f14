"""Choose all of a passage's cues and lines at once, for the least total cost."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from asr_server.text.words import columns
from asr_server.transcript import SAMPLE_RATE, Word
from asr_server.transcripts.formats.breaks import AFTER_SENTENCE
from asr_server.transcripts.formats.cue_times import GAP, LINGER, reading_time
from asr_server.transcripts.formats.layout import CueLimits

# Costs, on the scale of those of breaks.
CUE = 1.0
LINE_SHARE = 0.6  # a bad end of a line hurts this much of what a bad end of a cue does
IMBALANCE, GROSS_IMBALANCE = 8.0, 40.0
BURIED_SENTENCE_END = 2.0  # inside a cue
HURRY = 3.0  # for each second that a cue lacks to be read
FLASH = 8.0  # for each second that it lacks of the least duration
# These bound the search.
MOST_WORDS, MOST_CHOICES = 120, 8


class CueCutter:
    def __init__(
        self, words: Sequence[Word], costs: Sequence[float], limits: CueLimits, next_start: int
    ) -> None:
        """Each word must fit on a line. `costs` are of a break at each place, with both ends."""
        self._words, self._limits = words, limits
        self._costs = costs
        self._starts = [*(word.start for word in words), next_start]
        # A line from one place to another is `_right[end] - _left[start]` columns wide.
        self._right = list(accumulate((columns(word.text) for word in words), initial=0))
        self._left = [
            at + word.text[0].isspace() for at, word in zip(self._right, words, strict=False)
        ]
        self._sentences = list(accumulate(cost == AFTER_SENTENCE for cost in self._costs))

    def cues(self) -> list[list[Sequence[Word]]]:
        """The words of each line of each cue."""
        best: list[tuple[float, list[int]]] = [
            (0, [])
        ]  # up to each place, and its last cue's places
        for end in range(1, len(self._words) + 1):
            best.append((math.inf, []))
            for so_far, start in sorted(self._candidates(best, end)):
                if so_far >= best[end][0]:
                    break
                cost, places = self._lines(start, end, self._limits.max_line_count)
                best[end] = min(best[end], (so_far + cost, [start, *places]))
        found, end = [], len(self._words)
        while end:
            places = best[end][1]
            found.append([self._words[a:b] for a, b in pairwise(places)])
            end = places[0]
        return found[::-1]

    def _candidates(self, best: list[tuple[float, list[int]]], end: int) -> list[tuple[float, int]]:
        """Each start for a cue that ends here, with all the cost but that of its lines."""
        limits, spoken = self._limits, self._words[end - 1].end
        latest = min(self._starts[end] - GAP, spoken + LINGER)
        found = []
        for start in range(end - 1, max(-1, end - 1 - MOST_WORDS), -1):
            width = self._right[end] - self._left[start]
            is_too_long = spoken - self._starts[start] > limits.max_cue_seconds * SAMPLE_RATE
            if start < end - 1 and (
                is_too_long or width > limits.max_line_count * (limits.max_line_width + 1)
            ):
                break
            shown = min(limits.max_cue_seconds, (latest - self._starts[start]) / SAMPLE_RATE)
            cost = best[start][0] + CUE + self._costs[end]
            cost += BURIED_SENTENCE_END * (self._sentences[end - 1] - self._sentences[start])
            cost += HURRY * max(0, reading_time(width, limits) - shown)
            cost += FLASH * max(0, limits.min_cue_seconds - shown)
            found.append((cost, start))
        return found

    def _lines(self, start: int, end: int, most: int) -> tuple[float, list[int]]:
        """The cost of the best breaks into the fewest lines, and where each line ends."""
        room, left, right = self._limits.max_line_width, self._left, self._right
        width = right[end] - left[start]
        if width <= room or end == start + 1:
            return 0, [end]
        for count in range(max(2, math.ceil(width / (room + 1))), most + 1):
            last = bisect_right(right, left[start] + room, start + 2, end)
            first = bisect_left(left, right[end] - (count - 1) * (room + 1) + 1, start + 1, end)
            even = left[start] + width / count
            places = sorted(range(first, last), key=lambda place: abs(right[place] - even))
            choices = [
                (
                    LINE_SHARE * self._costs[place]
                    + _imbalance(count * (right[place] - even) / width),
                    place,
                )
                for place in places[:MOST_CHOICES]
            ]
            if choices:
                cost, place = min(choices)
                rest, ends = self._lines(place, end, count - 1)
                if rest < math.inf:
                    return cost + rest, [place, *ends]
        return math.inf, []


def _imbalance(share: float) -> float:
    """The cost of a line that is off an even split by this share."""
    return IMBALANCE * share**2 + GROSS_IMBALANCE * share**4
