"""Break a transcript into subtitle cues that fit the screen and can be read in time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import regex

from asr_server.segments import words_of
from asr_server.text import columns, ends_clause, ends_sentence, spaced
from asr_server.transcript import SAMPLE_RATE, CueLimits, Segment, Transcript, Word

LONG_PAUSE = SAMPLE_RATE  # no cue spans one, or lingers longer after its speech
SHORTEST_CUE = SAMPLE_RATE
COLUMNS_PER_SECOND = 17  # a usual reading speed for subtitles


@dataclass(frozen=True)
class Cue:
    start: int
    end: int
    lines: tuple[str, ...]


def cues(transcript: Transcript, limits: CueLimits) -> list[Cue]:
    groups: list[list[Word]] = []
    for speaker, segments in groupby(transcript.segments, lambda segment: segment.speaker):
        words = _words(list(segments), speaker, limits)
        fitting = [part for phrase in _phrases(words) for part in _fitting(phrase, limits)]
        groups += _merged(fitting, limits)
    groups.sort(key=lambda group: group[0].start)
    starts = [group[0].start for group in groups] + [transcript.duration]
    return [_cue(group, after, limits) for group, after in zip(groups, starts[1:], strict=True)]


def _words(segments: list[Segment], speaker: str | None, limits: CueLimits) -> list[Word]:
    words: list[Word] = []
    for segment, text in zip(segments, spaced(s.text for s in segments), strict=True):
        first, *rest = words_of(segment)
        lead = f"{speaker}: " if speaker and not words else text[: len(text) - len(segment.text)]
        words += [replace(first, text=lead + first.text), *rest]
    return [piece for word in words for piece in _narrow(word, limits.columns)]


def _narrow(word: Word, width: int) -> list[Word]:
    """The word, or pieces of it where it is wider than a line."""
    if columns(word.text.strip()) <= width:
        return [word]
    pieces, used = [""], 0
    for character in regex.findall(r"\X", word.text):
        size = columns(character) if used or not character.isspace() else 0
        if used + size > width and not character.isspace():
            pieces.append("")
            used = 0
        pieces[-1] += character
        used += size
    times = [
        word.start + (word.end - word.start) * n // len(pieces) for n in range(len(pieces) + 1)
    ]
    return [Word(*span, text, 0) for span, text in zip(pairwise(times), pieces, strict=True)]


def _phrases(words: list[Word]) -> Iterator[list[Word]]:
    start = 0
    for place, (word, following) in enumerate(pairwise(words), 1):
        paused = following.start - word.end >= LONG_PAUSE
        # The cap bounds the search in text that has no punctuation at all.
        if paused or ends_sentence(word.text) or place - start == 200:
            yield words[start:place]
            start = place
    yield words[start:]


def _fitting(words: list[Word], limits: CueLimits) -> list[list[Word]]:
    if len(words) == 1 or _fits(words, limits):
        return [words]
    cut = _best_break(words, range(1, len(words)))
    return _fitting(words[:cut], limits) + _fitting(words[cut:], limits)


def _merged(groups: list[list[Word]], limits: CueLimits) -> list[list[Word]]:
    """A cue that would flash by joins its neighbour, where the two fit together."""
    merged = groups[:1]
    for group in groups[1:]:
        last = merged[-1]
        brief = min(group[0].start - last[0].start, group[-1].end - last[-1].end) < SHORTEST_CUE
        if brief and group[0].start - last[-1].end < LONG_PAUSE and _fits(last + group, limits):
            merged[-1] = last + group
        else:
            merged.append(group)
    return merged


def _fits(words: list[Word], limits: CueLimits) -> bool:
    in_time = words[-1].end - words[0].start <= limits.seconds * SAMPLE_RATE
    return in_time and len(_filled(words, limits.columns)) <= limits.lines


def _filled(words: Sequence[Word], width: int) -> list[str]:
    """The fewest lines."""
    lines = [""]
    for word in words:
        if columns((lines[-1] + word.text).strip()) > width:
            lines.append("")
        lines[-1] += word.text
    return [line.strip() for line in lines if line.strip()]


def _best_break(words: Sequence[Word], places: Sequence[int]) -> int:
    """At punctuation or a pause, and otherwise near the middle."""

    def merit(place: int) -> float:
        before, after = words[place - 1], words[place]
        pause = min(1, 2 * (after.start - before.end) / SAMPLE_RATE)
        marked = ends_clause(before.text) + ends_sentence(before.text) + (after.text[0] == " ")
        return marked + pause - 3.5 * abs(place / len(words) - 0.5)

    return max(places, key=merit)


def _cue(words: list[Word], next_start: int, limits: CueLimits) -> Cue:
    lines = _filled(words, limits.columns)
    if len(lines) == 2:  # two lines read best when they break well, not when the first is full

        def halves(place: int) -> list[str]:
            return _filled(words[:place], limits.columns) + _filled(words[place:], limits.columns)

        lines = halves(_best_break(words, [p for p in range(1, len(words)) if len(halves(p)) == 2]))
    start, spoken = words[0].start, words[-1].end
    to_read = max(SHORTEST_CUE, sum(map(columns, lines)) * SAMPLE_RATE // COLUMNS_PER_SECOND)
    end = max(spoken, min(start + to_read, spoken + LONG_PAUSE, next_start))
    return Cue(start, min(end, start + math.floor(limits.seconds * SAMPLE_RATE)), tuple(lines))
