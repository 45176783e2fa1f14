"""Deepgram's query parameters, and our options for them."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field
from starlette.datastructures import QueryParams

from asr_server import fields
from asr_server.audio.raw import LOWEST_RATE, Codec
from asr_server.errors import InvalidOption, TooLarge, UnknownModel
from asr_server.options import Options
from asr_server.pool.names import Names
from asr_server.server.peer_fields import refuse_hiding
from asr_server.transcript import AudioLimits

CODECS: dict[str, Codec] = {
    "linear16": "pcm_s16le",
    "linear32": "pcm_f32le",
    "mulaw": "pcm_mulaw",
    "alaw": "pcm_alaw",
}
_MODELS = re.compile(r"(nova|enhanced|base|general|whisper)(-[\w.-]+)?")
_LISTS = ("keyterm", "keywords", "replace", "language_hint")
_NOT_APPLIED = (
    "custom_intent", "custom_topic", "detect_entities", "dictation", "intents", "measurements",
    "search", "sentiment", "summarize", "topics",
)  # fmt: skip
_BOOSTED = re.compile(r"(.*):(-?\d+(?:\.\d*)?)", re.DOTALL)

Milliseconds = Annotated[int, Field(ge=0, le=60_000)]


def _switch(value: Any) -> Any:
    return {"true": 0, "false": "false"}.get(str(value).lower(), value)


class Query(BaseModel):
    """Other parameters are ignored, unless they would hide text or send it elsewhere."""

    model: str = Field("", description="Deepgram's names mean the default. Or one of ours")
    language: str = Field("", description="Detected if absent or `multi`")
    language_hint: list[str] = []
    detect_language: Annotated[bool, BeforeValidator(lambda v: str(v).lower() != "false")] = False
    encoding: str = Field("", description="linear16, linear32, mulaw or alaw, for raw audio")
    sample_rate: int | None = Field(None, ge=LOWEST_RATE)
    channels: int = Field(1, ge=1)
    multichannel: bool = False
    diarize: bool = False
    diarize_model: str = ""
    keyterm: list[str] = []
    keywords: list[str] = Field([], description="`word` or `word:boost`. The boost is not used")
    replace: list[str] = Field([], description="`old:new`")
    punctuate: bool = True
    smart_format: bool | None = None
    numerals: bool | None = None
    filler_words: bool = False
    utterances: bool = False
    utt_split: float = Field(0.8, ge=0, allow_inf_nan=False)
    paragraphs: bool = False
    interim_results: bool = False
    vad_events: bool = False
    endpointing: Annotated[Milliseconds | Literal["false"], BeforeValidator(_switch)] = 0
    utterance_end_ms: Milliseconds | None = None

    @classmethod
    def of(cls, given: QueryParams) -> "Query":
        for name, value in given.multi_items():
            if name not in _LISTS:
                refuse_hiding(name, value)
        if given.get("callback"):
            raise InvalidOption(
                "callback is not served. Leave it out, or submit a job with a webhook to "
                "/v1/audio/jobs.",
                "callback",
            )
        values = {name: value for name, value in given.items() if value}
        return fields.validated(cls, values | {name: given.getlist(name) for name in _LISTS})

    @property
    def has_speakers(self) -> bool:
        return self.diarize or bool(self.diarize_model)

    @property
    def is_punctuated(self) -> bool:
        return self.punctuate or bool(self.smart_format)

    def raw_format(self, limits: AudioLimits) -> tuple[Codec, int, int]:
        """The codec, the rate and the channels of audio that has no header."""
        if self.encoding not in CODECS:
            raise InvalidOption(
                f"Stream raw audio, with encoding set to one of {', '.join(CODECS)}, and its "
                "sample_rate. A whole file in any format can be sent with POST.",
                "encoding",
            )
        if self.sample_rate is None:
            raise InvalidOption("Give the sample_rate of the raw audio.", "sample_rate")
        for name, most in (("sample_rate", limits.sample_rate), ("channels", limits.channels)):
            if getattr(self, name) > most:
                raise TooLarge(f"{name} is over {most}. Lower it, or raise max_{name}.", name)
        return CODECS[self.encoding], self.sample_rate, self.channels

    def options(self, names: Names) -> Options:
        is_open = self.detect_language or self.language.lower() in ("", "multi")
        boosted = [_BOOSTED.fullmatch(word) or (word, word, "1") for word in self.keywords]
        formats = [wish for wish in (self.smart_format, self.numerals) if wish is not None]
        return fields.parse(
            Options,
            {
                "model": _our_name(self.model, names),
                "language": "" if is_open else self.language,
                "languages": self.language_hint if is_open else [],
                "keywords": [*self.keyterm, *(each[1] for each in boosted if float(each[2]) > 0)],
                "replacements": dict(map(_replacement, self.replace)),
                "itn": any(formats) or not formats,
                "verbatim": self.filler_words,
            },
        )


def warnings_for(given: QueryParams) -> list[str]:
    asked = (name for name in _NOT_APPLIED if given.get(name, "").lower() not in ("", "false"))
    return [f"The parameter {name} was not applied." for name in asked]


def _our_name(name: str, names: Names) -> str:
    try:
        names.find(name)
    except UnknownModel:
        if _MODELS.fullmatch(name):
            return ""
        raise
    return name


def _replacement(pair: str) -> tuple[str, str]:
    old, _, new = pair.partition(":")
    if not old.strip():
        raise InvalidOption("replace takes old:new, or only the old text to remove it.", "replace")
    return old, new
