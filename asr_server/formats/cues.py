"""Break a transcript into subtitle cues that fit the screen and can be read in time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import regex

from asr_server.formats.cue_times import Cue, shown
from asr_server.formats.layout import Layout
from asr_server.segments import running_words
from asr_server.text import columns
from asr_server.transcript import SAMPLE_RATE, CueLimits, Segment, Transcript, Word

LONG_PAUSE = SAMPLE_RATE  # no cue spans one


def cues(transcript: Transcript, limits: CueLimits) -> list[Cue]:
    segments = transcript.segments
    keeps_own = (limits.columns, limits.lines) == (CueLimits.columns, CueLimits.lines)
    if keeps_own and all(segment.cue for segment in segments):
        return shown(list(map(_own_cue, segments)), limits, transcript.duration)
    passages = list(_passages(segments, limits))
    starts = [words[0].start for words, _ in passages[1:]] + [transcript.duration]
    spoken = []
    for (words, first), next_start in zip(passages, starts, strict=False):
        language = "en" if transcript.task == "translate" else first.language
        for lines in Layout(words, language, limits, next_start).cues():
            texts = tuple("".join(word.text for word in line).strip() for line in lines)
            start, end = lines[0][0].start, lines[-1][-1].end
            spoken.append(Cue(start, end, texts, sum(map(columns, texts)), first.speaker))
    return shown(sorted(spoken, key=lambda cue: cue.start), limits, transcript.duration)


def _own_cue(segment: Segment) -> Cue:
    lines = tuple(filter(str.strip, (segment.cue or "").splitlines()))
    return Cue(segment.start, segment.end, lines, columns(segment.text), is_styled=True)


def _passages(
    segments: Sequence[Segment], limits: CueLimits
) -> Iterator[tuple[list[Word], Segment]]:
    """One speaker's words in one language between long pauses, and the first segment of the run."""
    speaker = None
    for _, run in groupby(segments, lambda segment: (segment.speaker, segment.language)):
        own = list(run)
        words = running_words(own)
        if own[0].speaker not in (speaker, None):
            words[0] = replace(words[0], text=f"{own[0].speaker}: {words[0].text}")
        speaker = own[0].speaker
        words = [piece for word in words for piece in _narrow(word, limits.columns)]
        pauses = (n for n, (a, b) in enumerate(pairwise(words), 1) if b.start - a.end >= LONG_PAUSE)
        for start, end in pairwise([0, *pauses, len(words)]):
            yield words[start:end], own[0]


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
