"""Change a finished transcript's text or speakers. Untouched words keep their times."""

from collections.abc import Mapping
from dataclasses import replace

import regex
from pydantic import BaseModel, ConfigDict

from asr_server.editing.retiming import Retiming
from asr_server.errors import InvalidOption
from asr_server.text import split_words, tidy, whole_words
from asr_server.transcript import Segment, Span, Transcript


class Correction(BaseModel):
    """Of one segment. None leaves a thing as it was, and an empty string removes it."""

    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    speaker: str | None = None


def corrected(transcript: Transcript, corrections: Mapping[int, Correction]) -> Transcript:
    """`corrections` are by a segment's place in `transcript`, which then stays its id."""
    segments, kept = transcript.segments, []
    for number, segment in enumerate(segments):
        correction = corrections.get(number, Correction())
        if correction.text is not None:
            before = segments[number - 1].end if number else 0
            after = (
                segments[number + 1].start if number + 1 < len(segments) else transcript.duration
            )
            # Half of each pause, since the neighbour may have new words too.
            start = min(segment.start, (before + segment.start) // 2)
            room = Span(start, max(segment.end, (segment.end + after) // 2))
            segment = _with_text(segment, tidy(correction.text), room)
        if correction.speaker is not None:
            segment = segment.spoken_by(tidy(correction.speaker) or None)
        kept += [replace(segment, number=number)] * bool(segment.text)
    return replace(transcript, segments=tuple(kept))


def renamed(transcript: Transcript, names: Mapping[str, str]) -> Transcript:
    known = dict.fromkeys(segment.speaker for segment in transcript.segments if segment.speaker)
    for name in names.keys() - known.keys():
        listed = f"It has {', '.join(known)}." if known else "It has none: transcribe with diarize."
        raise InvalidOption(f"The transcript has no speaker {name[:100]!r}. {listed}", "speakers")
    speakers = (names.get(segment.speaker or "") for segment in transcript.segments)
    return corrected(transcript, {n: Correction(speaker=who) for n, who in enumerate(speakers)})


def with_replacements(transcript: Transcript, replacements: Mapping[str, str]) -> Transcript:
    corrections = {}
    for number, segment in enumerate(transcript.segments):
        text = segment.text
        for old, new in replacements.items():
            text = new.join(regex.split(whole_words(old), text)) if old in text else text
        corrections[number] = Correction(text=text)
    return corrected(transcript, corrections)


def _with_text(segment: Segment, text: str, room: Span) -> Segment:
    if text == segment.text:
        return segment
    segment = replace(segment, text=text, tokens=(), cue=None)  # they spell the old text
    if not text or not segment.words:
        return segment
    retiming = Retiming(segment.words, split_words(text))
    words = tuple(retiming.rejoined(retiming.words(room, probability=1)))
    return replace(segment, start=words[0].start, end=words[-1].end, words=words)
