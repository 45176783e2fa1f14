"""A connection's settings, as `session.update` changes them and `session.updated` shows them."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from asr_server import fields
from asr_server.audio.live import TurnRules
from asr_server.audio.raw import Codec
from asr_server.errors import InvalidOption
from asr_server.options import Chunking, Options, Timing
from asr_server.pipeline.turn_end import judged_turns
from asr_server.server.peer_fields import check_peer_fields

LOGPROBS = "item.input_audio_transcription.logprobs"
_MODEL_WITHOUT_VAD = "gpt-live-transcribe"  # at OpenAI, so its clients commit for themselves
_G711: dict[str, Codec] = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}
_PATIENCE = {"low": 2, "medium": 1, "auto": 1, "high": 0.5}  # by eagerness


class _Part(BaseModel):
    """A part of a session's settings.

    Unknown keys are ignored, because voice agents treat any error as fatal.
    """

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class Format(_Part):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(24_000, ge=8000, le=192_000)

    @property
    def encoding(self) -> tuple[Codec, int]:
        return (_G711[self.type], 8000) if self.type in _G711 else ("pcm_s16le", self.rate)


class Transcription(_Part):
    model: str = ""
    language: str = ""
    languages: list[str] = Field([], fail_fast=True)
    prompt: str = ""
    keywords: list[str] = Field([], fail_fast=True)


class TurnDetection(_Part):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float = Field(0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(300, ge=0, le=5000)
    silence_duration_ms: int = Field(500, ge=0, le=60_000)
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"

    @property
    def rules(self) -> TurnRules:
        if self.type == "semantic_vad":
            return judged_turns(self.threshold, self.prefix_padding_ms, _PATIENCE[self.eagerness])
        return TurnRules(self.threshold, self.prefix_padding_ms, self.silence_duration_ms)


class Input(_Part):
    format: Format = Format()
    transcription: Transcription = Transcription()
    turn_detection: TurnDetection | None = TurnDetection()


class Audio(_Part):
    input: Input = Input()


class Session(_Part):
    audio: Audio = Audio()
    include: list[str] = Field([], fail_fast=True)

    @property
    def options(self) -> Options:
        """The options for each turn.

        A turn that a low threshold lets in must not be thrown out later by the usual one.
        """
        threshold = min(self.rules.threshold if self.rules else 1, Chunking.threshold)
        options = fields.parse(Options, self.audio.input.transcription.model_dump())
        timing: Timing = "segments" if self.rules and self.rules.patience else "none"
        return replace(options, chunking_strategy=Chunking(threshold=threshold), timing=timing)

    @property
    def rules(self) -> TurnRules | None:
        detection = self.audio.input.turn_detection
        return detection.rules if detection else None

    def updated(self, changes: Any) -> "Session":
        """The session after an update. An omitted key keeps its value, and null clears it."""
        if not isinstance(changes, dict):
            raise InvalidOption("session.update needs a session object.", "session")
        merged = _merged(self.model_dump(), changes)
        spoken = _at(changes, "audio", "input", "transcription")
        check_peer_fields(changes.items())  # only its refusals matter
        for given, other in (("language", "languages"), ("languages", "language")):
            if spoken.get(given) and not spoken.get(other):
                _at(merged, "audio", "input", "transcription").pop(other, None)
        is_switch = self.audio.input.transcription.model != _MODEL_WITHOUT_VAD
        is_left_out = "turn_detection" not in _at(changes, "audio", "input")
        if spoken.get("model") == _MODEL_WITHOUT_VAD and is_switch and is_left_out:
            merged["audio"]["input"]["turn_detection"] = None
        try:
            return Session.model_validate(merged)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(["session", *map(str, problem["loc"])])
            raise InvalidOption(f"{name} is not valid: {problem['msg']}.", name) from None

    def wire(self, id: str, model: str) -> dict[str, Any]:
        given = self.audio.input
        detection = given.turn_detection
        kind = {"type", "eagerness"}
        shown = {
            "format": given.format.model_dump(
                exclude={"rate"} if given.format.type in _G711 else None
            ),
            "transcription": {"model": model}
            | given.transcription.model_dump(exclude_defaults=True),
            "noise_reduction": None,
            "turn_detection": detection
            and detection.model_dump(
                include=kind if detection.type == "semantic_vad" else None,
                exclude={"eagerness"} if detection.type == "server_vad" else None,
            ),
        }
        return {
            "id": id,
            "object": "realtime.transcription_session",
            "type": "transcription",
            "include": [LOGPROBS] if LOGPROBS in self.include else None,
            "audio": {"input": shown},
        }


def _merged(old: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, value in changes.items():
        if value is None and key != "turn_detection":
            merged.pop(key, None)
        elif isinstance(value, dict) and key in old:
            merged[key] = _merged(old[key] if isinstance(old[key], dict) else {}, value)
        else:
            merged[key] = value
    return merged


def _at(tree: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}
