"""Break a transcript into subtitle cues that fit the screen and can be read in time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import regex

from asr_server.text.words import columns
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Transcript, Word
from asr_server.transcripts.estimates import shared
from asr_server.transcripts.formats.breaks import ANYWHERE, break_costs
from asr_server.transcripts.formats.cue_cutter import CueCutter
from asr_server.transcripts.formats.cue_times import Cue, shown
from asr_server.transcripts.formats.layout import CueLimits
from asr_server.transcripts.segments import running_words

LONG_PAUSE = SAMPLE_RATE  # no cue spans one
# A hesitation such as "and ... then" is shown whole after its pause, within these limits.
MOST_CARRIED_WORDS, LONGEST_CARRY = 3, 4 * SAMPLE_RATE


def cues(transcript: Transcript, limits: CueLimits) -> list[Cue]:
    keeps_own = (limits.max_line_width, limits.max_line_count) == (
        CueLimits.max_line_width,
        CueLimits.max_line_count,
    )
    runs = [
        list(run)
        for _, run in groupby(
            transcript.segments,
            lambda s: id(s) if keeps_own and s.cue else (s.speaker, s.language, _is_timeless(s)),
        )
    ]
    spoken: list[Cue] = []
    for number, run in enumerate(runs):
        first = run[0]
        if keeps_own and first.cue:
            lines = tuple(filter(str.strip, first.cue.splitlines()))
            spoken.append(Cue(first.start, first.end, lines, columns(first.text), is_styled=True))
            continue
        is_new_turn = not number or runs[number - 1][0].speaker != first.speaker
        next_start = runs[number + 1][0].start if number + 1 < len(runs) else transcript.duration
        language = "en" if transcript.task == "translate" else first.language
        words = _words(run, first.speaker if is_new_turn else None, limits.max_line_width)
        spoken += _laid_out(words, language, limits, next_start, first.speaker)
    return shown(sorted(spoken, key=lambda cue: cue.start), limits, transcript.duration)


def _is_timeless(segment: Segment) -> bool:
    """Whether it takes no time, like a part of a script that was never spoken."""
    return segment.start == segment.end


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
