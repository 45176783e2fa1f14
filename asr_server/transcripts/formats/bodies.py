"""OpenAI's JSON answers, with our additions. The verbose one is also a stored format."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Body(BaseModel):
    def wire(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Usage(Body):
    type: Literal["duration"] = "duration"
    seconds: int = Field(examples=[4])


class Language(Body):
    code: str = Field(examples=["en"])


class Logprob(Body):
    token: str
    logprob: float
    bytes: list[int]


class Word(Body):
    word: str = Field(examples=["Hello"])
    start: float
    end: float
    probability: float
    speaker: str | None = None


class Segment(Body):
    id: int
    seek: int = Field(description="The start, in hundredths of a second")
    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    finish_reason: Literal["stop", "length", "repetition", "abort", "error"]
    language: str | None = None
    speaker: str | None = None
    words: list[Word] | None = Field(None, description="With their spaces and punctuation")
    speech: list[tuple[float, float]] | None = Field(None, description="Where there are no words")
    cue: str | None = Field(None, description="In an alignment of subtitles: the cue as written")
    model: str | None = Field(None, description="With `auto`: the model that wrote it")


class Turn(Body):
    type: Literal["transcript.text.segment"] = "transcript.text.segment"
    id: str
    start: float
    end: float
    text: str
    speaker: str = Field(examples=["A"])


class SpeakerTurn(Body):
    start: float
    end: float
    speaker: str = Field(examples=["A"])


class Turns(Body):
    turns: list[SpeakerTurn]
    named: list[str] = Field(description="The speakers who match a voice")
    duration: float
    warnings: list[str]


class Answer(Body):
    text: str = Field(examples=["Hello there."])
    usage: Usage
    languages: list[Language]
    logprobs: list[Logprob] | None = None
    warnings: list[str] | None = None
    srt: str | None = None
    vtt: str | None = None
    md: str | None = None
    words: list[Word] | None = None


class Transcription(Answer):
    model: str | None = Field(None, description="The model that wrote most of the text")


class Detailed(Answer):
    task: Literal["transcribe", "translate"]
    duration: float
    skipped_seconds: float = Field(description="Left out as not speech")
    model: str
    model_revision: str
    server_version: str
    turns: list[SpeakerTurn] | None = Field(None, description="Who is heard when. They may overlap")


class Verbose(Detailed):
    format_version: Literal[1] = 1
    language: str = Field(examples=["english"])
    segments: list[Segment]


class Diarized(Detailed):
    segments: list[Turn]
