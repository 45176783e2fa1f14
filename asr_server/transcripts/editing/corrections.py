"""Change a finished transcript's text or speakers. Untouched words keep their times."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction

from pydantic import BaseModel, ConfigDict

from asr_server.errors import InvalidOption
from asr_server.text.words import split_words, tidy
from asr_server.transcript import Segment, Span, Transcript, Word
from asr_server.transcripts.editing.matching import as_rewordings
from asr_server.transcripts.editing.restructuring import blank
from asr_server.transcripts.editing.retiming import Retiming


class Correction(BaseModel):
    """A change to one segment. None leaves a thing as it was, and an empty string removes it."""

    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    speaker: str | None = None


class TimedCorrection(Correction):
    """A correction with the times of its words, so that those are worked out only once."""

    words: tuple[tuple[int, int, str, float], ...] = ()  # start, end, text and probability
    # These are set once a segment has been given whole. Its words are then no guess.
    place: Fraction | None = None  # in the order. The model's own segments are at their ids
    language: str | None = None


def corrected(transcript: Transcript, corrections: Mapping[int, Correction]) -> Transcript:
    """The transcript with corrections, each keyed by a segment's place, which stays its id."""
    segments, duration = dict(enumerate(transcript.segments)), transcript.duration
    return with_timed(
        transcript, {n: timed(c, segments, n, duration) for n, c in corrections.items()}
    )


def timed(
    correction: Correction,
    segments: Mapping[int, Segment],
    number: int,
    duration: int,
    may_grow: bool = True,
) -> TimedCorrection:
    """Time the words of a correction. `segments` must include its segment and the neighbours.

    With `may_grow`, new words may take some of the pause on each side.
    """
    segment, text = segments[number], tidy(correction.text or "")
    found = TimedCorrection(text=correction.text, speaker=correction.speaker)
    if not text or text == segment.text or not segment.words:
        return found
    before = segments[number - 1].end if number - 1 in segments else 0
    after = segments[number + 1].start if number + 1 in segments else duration
    # Half of each pause, since the neighbour may have new words too.
    start = min(segment.start, (before + segment.start) // 2)
    room = Span(start, max(segment.end, (segment.end + after) // 2))
    room = room if may_grow else Span(segment.start, segment.end)
    retiming = Retiming(segment.words, split_words(text))
    # A script may have words that nobody said, but a correction is what was said.
    retiming.blocks = list(as_rewordings(retiming.blocks))
    words = retiming.rejoined(retiming.words(room, probability=1))
    found.words = tuple((word.start, word.end, word.text, word.probability) for word in words)
    return found


def with_timed(transcript: Transcript, corrections: Mapping[int, TimedCorrection]) -> Transcript:
    current = corrected_segments(dict(enumerate(transcript.segments)), corrections)
    now = list(current.values())
    # A speaker's turns take the name that most of that speaker's segments now have.
    pairs = zip(transcript.segments, now, strict=False)
    moves = Counter((old.speaker, new.speaker) for old, new in pairs if new.text)
    names = {old: new for (old, new), _ in reversed(moves.most_common())}
    turns = tuple(t._replace(speaker=names.get(t.speaker) or t.speaker) for t in transcript.turns)
    if any(correction.place is not None for correction in corrections.values()):
        places = places_of(current, corrections)
        now = [current[id] for id in sorted(current, key=lambda n: (current[n].start, places[n]))]
    return replace(transcript, segments=tuple(s for s in now if s.text), turns=turns)


def corrected_segments(
    segments: Mapping[int, Segment], corrections: Mapping[int, TimedCorrection]
) -> dict[int, Segment]:
    """By id: these segments with their corrections, and then those that have been added."""
    added = {n: blank(c.language) for n, c in corrections.items() if n not in segments}
    return {
        n: corrected_segment(s, n, corrections.get(n)) for n, s in {**segments, **added}.items()
    }


def places_of(
    ids: Iterable[int], corrections: Mapping[int, TimedCorrection]
) -> dict[int, Fraction]:
    given = {id: each.place for id, each in corrections.items() if each.place is not None}
    return {id: given.get(id, Fraction(id)) for id in ids}


def as_whole(segment: Segment, place: Fraction) -> TimedCorrection:
    """The correction that gives this very segment."""
    return TimedCorrection(
        text=segment.text,
        speaker=segment.speaker or "",
        words=tuple((w.start, w.end, w.text, w.probability) for w in segment.words),
        place=place,
        language=segment.language,
    )


def corrected_segment(segment: Segment, number: int, correction: TimedCorrection | None) -> Segment:
    segment = replace(segment, number=number)
    if not correction:
        return segment
    if correction.text is not None and (text := tidy(correction.text)) != segment.text:
        segment = replace(segment, text=text, tokens=(), cue=None)  # they spell the old text
    if words := tuple(Word(*word, segment.speaker) for word in correction.words):
        segment = replace(segment, start=words[0].start, end=words[-1].end, words=words)
        segment = replace(segment, speech=())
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
