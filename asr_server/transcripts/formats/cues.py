"""Break a transcript into subtitle cues that fit the screen and can be read in time."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import merge
from itertools import groupby, pairwise

import regex

from asr_server.text.words import columns
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Transcript, Word, text_of
from asr_server.transcripts.estimates import shared
from asr_server.transcripts.formats.breaks import ANYWHERE, break_costs
from asr_server.transcripts.formats.cue_cutter import CueCutter
from asr_server.transcripts.formats.cue_times import Cue, gathered, shown, unseen
from asr_server.transcripts.formats.direction import (
    has_right_to_left,
    is_arranged,
    is_right_to_left,
)
from asr_server.transcripts.formats.layout import CueLimits
from asr_server.transcripts.segments import is_unheard, running_words

LONG_PAUSE = SAMPLE_RATE  # no cue spans one
# A hesitation such as "and ... then" is shown whole after its pause, within these limits.
MOST_CARRIED_WORDS, LONGEST_CARRY = 3, 4 * SAMPLE_RATE


def cues(transcript: Transcript, limits: CueLimits) -> list[Cue]:
    seen = [segment for segment in transcript.segments if not _is_skipped(segment)]
    spoken = sorted(_spoken(seen, transcript, limits), key=lambda cue: cue.start)
    found = shown(gathered(spoken), limits, transcript.duration)
    return list(merge(_skipped(transcript, found, limits), found, key=lambda cue: cue.start))


def own_cue(segment: Segment) -> Cue:
    """The cue of a segment that came from the user's subtitles, at the times of its speech."""
    written = segment.cue or ""
    return Cue(
        segment.start,
        segment.end,
        tuple(filter(str.strip, written.splitlines())),
        columns(segment.text),
        is_styled=True,
        is_right_to_left=is_right_to_left(segment.text) and not is_arranged(written),
    )


def _spoken(segments: list[Segment], transcript: Transcript, limits: CueLimits) -> Iterator[Cue]:
    def run_of(segment: Segment) -> object:
        if limits.keeps_cues and segment.cue:
            return id(segment)
        stands_apart = is_unheard(segment) and segment.end - segment.start >= LONG_PAUSE
        return segment.speaker, segment.language, stands_apart

    runs = [list(run) for _, run in groupby(segments, run_of)]
    for number, run in enumerate(runs):
        first = run[0]
        if limits.keeps_cues and first.cue:
            yield own_cue(first)
            continue
        is_new_turn = not number or runs[number - 1][0].speaker != first.speaker
        label = first.speaker if is_new_turn else None
        next_start = runs[number + 1][0].start if number + 1 < len(runs) else transcript.duration
        language = "en" if transcript.task == "translate" else first.language
        words = _words(run, label, limits.max_line_width)
        is_reversed = is_right_to_left(text_of(run))
        for cue in _laid_out(words, language, limits, next_start, first.speaker):
            text = " ".join(cue.lines).removeprefix(f"{label}:")
            is_own = has_right_to_left(text) if is_reversed else is_right_to_left(text)
            yield replace(cue, is_right_to_left=is_own)


def _is_skipped(segment: Segment) -> bool:
    """Whether it is a part of a script that was not spoken, and that no pause had room for."""
    return segment.start == segment.end and is_unheard(segment)


def _skipped(transcript: Transcript, found: list[Cue], limits: CueLimits) -> Iterator[Cue]:
    """A cue for each skipped part, which keeps its words in the file and off the screen."""
    middles = [(cue.start + cue.end) // 2 for cue in found]
    for is_skipped, run in groupby(transcript.segments, _is_skipped):
        if is_skipped:
            segments = list(run)
            place = bisect(middles, segments[0].start)
            after = found[place - 1].end if place else 0
            span = unseen(after, found[place].start if place < len(found) else after + LONG_PAUSE)
            yield Cue(*span, _filled(running_words(segments), limits.max_line_width), 0)


def _filled(words: Sequence[Word], width: int) -> tuple[str, ...]:
    lines = [""]
    for piece in (piece for word in words for piece in _narrow(word, width)):
        if columns(lines[-1] + piece.text) > width:
            lines.append("")
        lines[-1] = (lines[-1] + piece.text).lstrip()
    return tuple(filter(None, lines))


def _words(segments: Sequence[Segment], label: str | None, width: int) -> list[Word]:
    words = running_words(segments)
    if label:
        words[0] = replace(words[0], text=f"{label}: {words[0].text}")
    return [piece for word in words for piece in _narrow(word, width)]


def _laid_out(
    words: list[Word], language: str | None, limits: CueLimits, after: int, speaker: str | None
) -> Iterator[Cue]:
    costs = break_costs(words, language)
    for start, end in pairwise([0, *_passage_starts(words, costs), len(words)]):
        next_start = words[end].start if end < len(words) else after
        for lines in CueCutter(words[start:end], costs[start : end + 1], limits, next_start).cues():
            texts = tuple("".join(word.text for word in line).strip() for line in lines)
            yield Cue(
                lines[0][0].start, lines[-1][-1].end, texts, sum(map(columns, texts)), speaker
            )


def _passage_starts(words: list[Word], costs: Sequence[float]) -> list[int]:
    """The places after long pauses. Words carried over a pause move to its end, in `words`."""
    starts = [0]
    for place in range(1, len(words)):
        resumed = words[place].start
        if resumed - words[place - 1].end < LONG_PAUSE:
            continue
        earlier = range(place, max(starts[-1], place - MOST_CARRIED_WORDS) - 1, -1)
        start = next((n for n in earlier if costs[n] <= ANYWHERE), place)
        start = start if resumed - words[start].start <= LONGEST_CARRY else place
        words[start:place] = (replace(w, start=resumed, end=resumed) for w in words[start:place])
        if start != starts[-1]:
            starts.append(start)
    return starts[1:]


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
    spans = shared(Span(word.start, word.end), [1] * len(pieces))
    return [Word(*span, text, 0) for span, text in zip(spans, pieces, strict=True)]
