"""Split, join, insert and re-time the segments of a finished transcript."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from pydantic import BaseModel, ConfigDict, Field

from asr_server.errors import InvalidOption
from asr_server.text.words import split_words, tidy
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Word, seconds
from asr_server.transcripts.estimates import shared_by_letters, stretched
from asr_server.transcripts.segments import running_words, words_of

MOST_ID = 2**31 - 1


class _Step(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Split(_Step):
    id: int
    before: int = Field(description="The place in its `words` of the first word that moves")


class Join(_Step):
    id: int = Field(description="It takes in the segment after it")


class Insert(_Step):
    start: float = Field(ge=0)
    end: float = Field(ge=0)
    text: str
    speaker: str | None = None


class Retime(_Step):
    id: int
    start: float | None = Field(None, ge=0)
    end: float | None = Field(None, ge=0)


class TimedWord(_Step):
    model_config = ConfigDict(extra="ignore")

    word: str = Field(description="With the space before it")
    start: float = Field(ge=0, le=1e9)
    end: float = Field(ge=0, le=1e9)
    probability: float = Field(1, ge=0, le=1)


class Put(_Step):
    id: int = Field(ge=0, le=MOST_ID, description="A segment's, or an unused one for a new segment")
    words: list[TimedWord] = Field(fail_fast=True, description="None removes the segment")
    speaker: str | None = None
    after: int | None = Field(None, description="The id that a new segment follows. -1: none")


class Outline:
    """Segments by their ids, with their order. One that has no text has been removed."""

    def __init__(
        self, segments: dict[int, Segment], places: dict[int, Fraction], duration: int
    ) -> None:
        self.segments, self.places, self._duration = segments, places, duration
        self.changed: set[int] = set()

    def put(self, given: Put) -> None:
        if given.id not in self.segments:
            if given.after not in (-1, *self.segments):
                raise InvalidOption(
                    f"There is no segment {given.id}. To make one, give the id that it comes "
                    "after, or -1.",
                    "put",
                )
            self._add(given.id, given.after)
        words = list(_checked(given.words, self._duration))
        self._set(given.id, words, tidy(given.speaker or "") or None)

    def split(self, given: Split) -> None:
        segment = self._shown(given.id, "split")
        words = words_of(segment)
        if not 0 < given.before < len(words):
            raise InvalidOption(
                f"Segment {given.id} has {len(words)} words, so it cannot be split before word "
                f"{given.before}. The first is word 0.",
                "split",
            )
        self._set(given.id, words[: given.before], segment.speaker)
        self._set(self._add(self._new_id(), given.id), words[given.before :], segment.speaker)

    def join(self, given: Join) -> None:
        first = self._shown(given.id, "join")
        if (following := dict(pairwise(self._in_order())).get(given.id)) is None:
            raise InvalidOption(f"No segment follows segment {given.id}.", "join")
        words, own = running_words([first, self.segments[following]]), len(words_of(first))
        later = (  # two speakers' segments may overlap
            replace(word, start=max(word.start, first.end), end=max(word.end, first.end))
            for word in words[own:]
        )
        self._set(given.id, [*words[:own], *later], first.speaker)
        self._set(following, [], None)

    def insert(self, given: Insert) -> None:
        span, texts = self._span(given.start, given.end, "insert"), split_words(tidy(given.text))
        if not texts:
            raise InvalidOption("A new segment needs some text.", "insert")
        earlier = [id for id in self._in_order() if self.segments[id].start <= span.start]
        times = zip(shared_by_letters(span, texts), texts, strict=True)
        id = self._add(self._new_id(), earlier[-1] if earlier else -1)
        words = [Word(start, end, text, 1) for (start, end), text in times]
        self._set(id, words, tidy(given.speaker or "") or None)

    def retime(self, given: Retime) -> None:
        """Only the first and the last word move, unless the others would not fit."""
        segment = self._shown(given.id, "retime")
        start = seconds(segment.start) if given.start is None else given.start
        end = seconds(segment.end) if given.end is None else given.end
        span, words = self._span(start, end, "retime"), list(words_of(segment))
        if len(words) > 1 and (span.start >= words[0].end or span.end <= words[-1].start):
            words = list(stretched(words, span))
        words[0] = replace(words[0], start=span.start)
        words[-1] = replace(words[-1], end=span.end)
        self._set(given.id, words, segment.speaker)

    def _shown(self, id: int, field: str) -> Segment:
        if id not in self.segments or not self.segments[id].text:
            raise InvalidOption(f"There is no segment {id}. The ids are in verbose_json.", field)
        return self.segments[id]

    def _in_order(self) -> list[int]:
        shown = (id for id, segment in self.segments.items() if segment.text)
        return sorted(shown, key=lambda id: (self.segments[id].start, self.places[id]))

    def _span(self, start: float, end: float, field: str) -> Span:
        if not start < end <= seconds(self._duration) + 0.001:
            raise InvalidOption(
                f"A segment cannot run from {start:g} to {end:g} s. Its end must follow its start, "
                f"within the recording's {seconds(self._duration):g} s.",
                field,
            )
        return Span(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))

    def _new_id(self) -> int:
        return next(id for id in range(MOST_ID) if id not in self.segments)

    def _add(self, id: int, after: int | None) -> int:
        """Make an empty segment, in the language of its neighbour."""
        place = self.places.get(-1 if after is None else after)
        place = min(self.places.values(), default=Fraction(0)) - 1 if place is None else place
        following = min((each for each in self.places.values() if each > place), default=place + 1)
        near = self.segments.get(after or 0) or next(iter(self.segments.values()), None)
        self.segments[id] = blank(near.language if near else None)
        self.places[id] = (place + following) / 2
        return id

    def _set(self, id: int, words: Sequence[Word], speaker: str | None) -> None:
        own = [replace(words[0], text=words[0].text.lstrip()), *words[1:]] if words else []
        text = "".join(word.text for word in own)
        times = {"start": own[0].start, "end": own[-1].end} if own else {}
        changed = replace(self.segments[id], text=text, words=tuple(own), **times)  # type: ignore[arg-type]
        self.segments[id] = changed.spoken_by(speaker)
        self.changed.add(id)


def blank(language: str | None) -> Segment:
    return Segment(0, 0, "", language, (), 0, 0, "stop")


def _checked(words: Sequence[TimedWord], duration: int) -> Iterator[Word]:
    """The words on one line, with times that lie in the recording and never run backwards."""
    latest = 0
    for word in words:
        if text := tidy(word.word):
            latest = min(max(latest, round(word.start * SAMPLE_RATE)), duration)
            end = min(max(latest, round(word.end * SAMPLE_RATE)), duration)
            space = " " if word.word[0].isspace() else ""
            yield Word(latest, end, space + text, word.probability)
