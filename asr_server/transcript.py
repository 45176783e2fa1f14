"""Frozen values that every layer shares. Times are in samples until they reach an edge."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from asr_server import __version__
from asr_server.sampling import FinishReason
from asr_server.text.words import join

SAMPLE_RATE = 16_000
UNHEARD_LOGPROB = -12.0  # of a token that comes from a script. Its probability rounds to 0


def seconds(samples: int) -> float:
    return round(samples / SAMPLE_RATE, 3)


class Span(NamedTuple):
    start: int
    end: int

    @property
    def times(self) -> str:
        """The span as messages give it."""
        return f"{seconds(self.start):.1f}-{seconds(self.end):.1f} s"


@dataclass(frozen=True)
class AudioLimits:
    seconds: float = 36_000
    channels: int = 32
    sample_rate: int = 384_000
    reading_cost: float = 0.2  # seconds of CPU time for each second of audio


@dataclass(frozen=True)
class Token:
    id: int
    data: bytes  # may be part of a character
    logprob: float

    @property
    def is_spoken(self) -> bool:
        """False for punctuation and spaces."""
        return any(c.isalnum() or c in "\ufffd%$€£&+=" for c in self.data.decode(errors="replace"))


@dataclass(frozen=True)
class Word:
    start: int
    end: int
    text: str  # with the space before it and its punctuation: words add up to their segment
    probability: float
    speaker: str | None = None


@dataclass(frozen=True)
class Segment:
    start: int
    end: int
    text: str
    language: str | None
    tokens: tuple[Token, ...]
    temperature: float
    no_speech_prob: float
    finish_reason: FinishReason
    words: tuple[Word, ...] = ()  # where they were timed
    speech: tuple[Span, ...] = ()  # where they were not: the stretches of detected speech
    speaker: str | None = None  # that of its words, if it has any
    avg_logprob: float = 0.0  # a stored result keeps this, and may not keep each token's
    number: int | None = None  # its id, which stays when a correction removes an earlier segment
    cue: str | None = None  # where it is a cue of the user's own subtitles: that, as it was written
    model: str | None = None  # that wrote it, where several share a recording

    def spoken_by(self, speaker: str | None) -> "Segment":
        words = tuple(replace(word, speaker=speaker) for word in self.words)
        return replace(self, words=words, speaker=speaker)


class Turn(NamedTuple):
    """A stretch in which one person is heard, with words or without. Turns may overlap."""

    start: int
    end: int
    speaker: str


class FoundTurns(NamedTuple):
    """Who speaks when in a recording that was not transcribed."""

    turns: list[Turn]
    named: list[str]  # the speakers who match a voice. A name such as "J" can look like a letter
    audio_seconds: float
    warnings: list[str]


@dataclass(frozen=True)
class Transcript:
    segments: tuple[Segment, ...]
    duration: int
    warnings: tuple[str, ...] = ()
    task: Literal["transcribe", "translate"] = "transcribe"
    model: str = ""
    revision: str = ""
    skipped: int = 0  # samples that were left out as not speech
    counts: Counter[str] = field(default_factory=Counter)  # tokens, retries, finish reasons
    server_version: str = __version__
    turns: tuple[Turn, ...] = ()  # where there are speakers. Of parts, the last has them all
    reached: int = field(default=0, compare=False)  # in a part: the work is done up to this sample

    @property
    def spoken(self) -> Counter[str]:
        """The samples of each language."""
        spoken: Counter[str] = Counter()
        for segment in self.segments:
            if segment.language:
                spoken[segment.language] += segment.end - segment.start
        return spoken

    @property
    def languages(self) -> list[str]:
        """The most spoken first."""
        return [language for language, _ in self.spoken.most_common()]

    @property
    def characters(self) -> int:
        return sum(len(segment.text) for segment in self.segments)

    @property
    def text(self) -> str:
        return text_of(self.segments)


def text_of(segments: Iterable[Segment]) -> str:
    return join(segment.text for segment in segments)


def spoken_probabilities(segments: Iterable[Segment]) -> list[float]:
    """Of each token that the model heard, and that is not punctuation."""
    tokens = (token for segment in segments for token in segment.tokens if token.is_spoken)
    return [math.exp(token.logprob) for token in tokens if token.logprob > UNHEARD_LOGPROB]


def merged(parts: Sequence[Transcript]) -> Transcript:
    """The whole of a transcript that came in consecutive parts."""
    return replace(
        parts[-1],
        segments=tuple(segment for part in parts for segment in part.segments),
        warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        counts=sum((part.counts for part in parts), Counter()),
    )
