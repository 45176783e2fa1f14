"""What a program gets back. Times are in seconds."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from asr_server import fields, transcript
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.python_api.keywords import known
from asr_server.transcript import seconds
from asr_server.transcripts.formats.docx import docx
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import render

Format = Literal["text", "txt", "md", "srt", "vtt", "tsv", "json", "verbose_json", "diarized_json"]
LAYOUT = [
    n for n in fields.names(Layout) if n not in ("response_format", "timestamp_granularities")
]


@dataclass(frozen=True)
class Word:
    start: float
    end: float
    word: str  # with the space before it and its punctuation, so words add up to their segment
    probability: float
    speaker: str | None


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    language: str | None
    speaker: str | None
    words: tuple[Word, ...] = field(repr=False)  # none, where the model cannot time them


@dataclass(frozen=True)
class Turn:
    start: float
    end: float
    speaker: str


@dataclass(frozen=True)
class Result:
    text: str
    language: str | None  # the most spoken
    duration: float
    speakers: tuple[str, ...]  # in the order of their first words
    warnings: tuple[str, ...]
    segments: tuple[Segment, ...] = field(repr=False)
    _transcript: transcript.Transcript = field(repr=False, compare=False)

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    @property
    def model(self) -> str:
        """The model that wrote most of the text."""
        return self._transcript.model

    @property
    def turns(self) -> tuple[Turn, ...]:
        """Who is heard when. Where people talk at once, their turns overlap."""
        return tuple(Turn(seconds(a), seconds(b), who) for a, b, who in self._transcript.turns)

    def render(self, format: Format, **layout: Any) -> str:
        """What the HTTP API gives for that `response_format`."""
        if format not in get_args(Format):
            raise InvalidOption(f"The formats are {', '.join(get_args(Format))}.", "format")
        if format == "diarized_json" and self.segments and not self.speakers:
            raise InvalidOption("This result has no speakers. Pass diarize=True.", "format")
        shown = fields.parse(Layout, known(layout, LAYOUT))
        shown = shown.showing(Options(diarize=bool(self.speakers)))
        return render(self._transcript, "text" if format == "txt" else format, shown)

    def docx(self) -> bytes:
        """A Word document, with speakers, times and paragraphs."""
        return docx(self._transcript)


def result_of(found: transcript.Transcript) -> Result:
    return Result(
        text=found.text,
        language=next(iter(found.languages), None),
        duration=seconds(found.duration),
        speakers=tuple(dict.fromkeys(s.speaker for s in found.segments if s.speaker)),
        warnings=found.warnings,
        segments=tuple(map(segment_of, found.segments)),
        _transcript=found,
    )


def segment_of(found: transcript.Segment) -> Segment:
    words = (
        Word(seconds(w.start), seconds(w.end), w.text, w.probability, w.speaker)
        for w in found.words
    )
    times = seconds(found.start), seconds(found.end)
    return Segment(*times, found.text, found.language, found.speaker, tuple(words))
