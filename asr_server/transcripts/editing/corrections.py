"""Change a finished transcript's text or speakers. Untouched words keep their times."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from asr_server.errors import InvalidOption
from asr_server.text.words import split_words, tidy
from asr_server.transcript import Segment, Span, Transcript, Word
from asr_server.transcripts.editing.matching import as_rewordings
from asr_server.transcripts.editing.retiming import Retiming


class Correction(BaseModel):
    """A change to one segment. None leaves a thing as it was, and an empty string removes it."""

    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    speaker: str | None = None


class TimedCorrection(Correction):
    """A correction with the times of its words, so that those are worked out only once."""

    words: tuple[tuple[int, int, str, float], ...] = ()  # start, end, text and probability


def corrected(transcript: Transcript, corrections: Mapping[int, Correction]) -> Transcript:
    """The transcript with corrections, each keyed by a segment's place, which stays its id."""
    segments, duration = dict(enumerate(transcript.segments)), transcript.duration
    return with_timed(
        transcript, {n: timed(c, segments, n, duration) for n, c in corrections.items()}
    )


def timed(
    correction: Correction, segments: Mapping[int, Segment], number: int, duration: int
) -> TimedCorrection:
    """Time the words of a correction. `segments` must include its segment and the neighbours."""
    segment, text = segments[number], tidy(correction.text or "")
    found = TimedCorrection(text=correction.text, speaker=correction.speaker)
    if not text or text == segment.text or not segment.words:
        return found
    before = segments[number - 1].end if number else 0
    after = segments[number + 1].start if number + 1 in segments else duration
    # Half of each pause, since the neighbour may have new words too.
    start = min(segment.start, (before + segment.start) // 2)
    room = Span(start, max(segment.end, (segment.end + after) // 2))
    retiming = Retiming(segment.words, split_words(text))
    # A script may have words that nobody said, but a correction is what was said.
    retiming.blocks = list(as_rewordings(retiming.blocks))
    words = retiming.rejoined(retiming.words(room, probability=1))
    found.words = tuple((word.start, word.end, word.text, word.probability) for word in words)
    return found


def with_timed(transcript: Transcript, corrections: Mapping[int, TimedCorrection]) -> Transcript:
    now = [corrected_segment(s, n, corrections.get(n)) for n, s in enumerate(transcript.segments)]
    # A speaker's turns take the name that most of that speaker's segments now have.
    moves = Counter((a.speaker, b.speaker) for a, b in zip(transcript.segments, now, strict=True))
    names = {old: new for (old, new), _ in reversed(moves.most_common())}
    turns = tuple(t._replace(speaker=names.get(t.speaker) or t.speaker) for t in transcript.turns)
    return replace(transcript, segments=tuple(s for s in now if s.text), turns=turns)


def corrected_segment(segment: Segment, number: int, correction: TimedCorrection | None) -> Segment:
    segment = replace(segment, number=number)
    if not correction:
        return segment
    if correction.text is not None and (text := tidy(correction.text)) != segment.text:
        segment = replace(segment, text=text, tokens=(), cue=None)  # they spell the old text
    if words := tuple(Word(*word, segment.speaker) for word in correction.words):
        segment = replace(segment, start=words[0].start, end=words[-1].end, words=words)
    if correction.speaker is not None:
        segment = segment.spoken_by(tidy(correction.speaker) or None)
    return segment


def require_speakers(names: Iterable[str], speakers: Iterable[str | None]) -> None:
    known = dict.fromkeys(filter(None, speakers))
    for name in set(names) - known.keys():
        listed = f"It has {', '.join(known)}." if known else "It has none: transcribe with diarize."
        raise InvalidOption(f"The transcript has no speaker {name[:100]!r}. {listed}", "speakers")


def renamed(transcript: Transcript, names: Mapping[str, str]) -> Transcript:
    require_speakers(names, (segment.speaker for segment in transcript.segments))
    speakers = (names.get(segment.speaker or "") for segment in transcript.segments)
    return corrected(transcript, {n: Correction(speaker=who) for n, who in enumerate(speakers)})
