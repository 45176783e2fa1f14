"""What a caller can ask of a transcription. Every edge takes these, under these names."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    field_validator,
    with_config,
)

from asr_server import fields
from asr_server.errors import InvalidOption, TooLarge
from asr_server.fields import option
from asr_server.sampling import NEUTRAL_PENALTIES, SamplingRequest
from asr_server.text.languages import asks_for_traditional, language_code
from asr_server.text.words import tidy

MOST_SPEAKERS = 50

Quality = Literal["fast", "balanced", "accurate"]
Task = Literal["transcribe", "translate"]
Timing = Literal["none", "segments", "words"]  # "segments": words too, where the model can
Replacements = dict[Annotated[str, Field(pattern=r"\S")], str]


class Priority(IntEnum):
    LIVE = 0
    PARTIAL = 1  # a partial result for a live turn that is still being spoken
    NORMAL = 2
    LOW = 3

    @property
    def is_live(self) -> bool:
        return self < Priority.NORMAL


def _priority(name: object) -> Priority:
    if name not in ("normal", "low"):
        raise ValueError("it should be 'normal' or 'low'")
    return Priority[str(name).upper()]


def _pairs(given: Any) -> Any:
    if not isinstance(given, Mapping):
        raise ValueError("it should map each old text to a new one")
    return tuple(given.items())


def _unstated(value: Any) -> Any:
    return None if str(value).lower() in ("null", "none", "auto") else value


NamedPriority = Annotated[
    Priority,
    PlainValidator(_priority),
    PlainSerializer(lambda priority: priority.name.lower()),
    WithJsonSchema({"type": "string", "enum": ["normal", "low"]}),
]
Pairs = Annotated[
    tuple[tuple[Annotated[str, Field(pattern=r"\S")], str], ...],
    BeforeValidator(_pairs),
    PlainSerializer(lambda pairs: dict(pairs)),
    WithJsonSchema({"type": "object"}),
]
Count = Annotated[Annotated[int, Field(ge=1, le=MOST_SPEAKERS)] | None, BeforeValidator(_unstated)]


@dataclass(frozen=True)
class Chunking:
    """How speech is told from the pauses that are left out."""

    type: Literal["server_vad"] = option("server_vad", "The only kind")
    threshold: float = option(0.5, "The probability from which a frame is speech", ge=0, le=1)
    prefix_padding_ms: int = option(400, "Kept on each side of speech", ge=0, le=5000)
    silence_duration_ms: int = option(
        200, "A pause is shortened where this much is left between paddings", ge=0, le=10_000
    )


@dataclass(frozen=True)
class SpeechDetection(Chunking):
    enabled: bool = True  # off: everything but digital silence reaches the model


class Preset(BaseModel):
    """A name in the settings file for a model together with defaults."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = None
    language: str = ""
    languages: list[str] = []
    prompt: str = ""
    keywords: list[str] = []
    replacements: Replacements = {}
    quality: Quality | None = None

    @property
    def digest(self) -> str:
        """A digest of the defaults. The model and the quality are recorded apart."""
        defaults = self.model_dump_json(exclude={"model", "quality"}, exclude_defaults=True)
        return hashlib.sha256(defaults.encode()).hexdigest()[:16]

    @field_validator("language", "languages")
    @classmethod
    def _known(cls, value: str | list[str]) -> str | list[str]:
        try:
            _codes(*[value] if isinstance(value, str) else value)
        except InvalidOption as error:
            raise ValueError(str(error).rstrip(".")) from None
        return value


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True, repr=False)
class Options(SamplingRequest):
    """The options as a caller spells them. The pipeline and the models get them `resolved`."""

    model: str = option("", "A served model, a preset, or any of OpenAI's names", "whisper-1")
    quality: Quality | None = option(None, "Speed against accuracy. Default: the server's setting")
    language: str = option("", "A code, name or region tag. Detected if absent or `auto`", "en")
    languages: tuple[str, ...] = option((), "Candidates. With several, each window chooses its own")
    prompt: str = option("", "Text that the recording follows on from, or that shows a style")
    initial_prompt: str = option("", "Another name for `prompt`. If both are given, it goes first")
    keywords: tuple[str, ...] = option((), "Terms to favour")
    hotwords: tuple[str, ...] = option((), "The same as `keywords`, but split at commas")
    replacements: Pairs = option(
        (), 'Whole words to write otherwise, as a JSON object such as {"live box": "Livebox"}'
    )
    itn: bool = option(True, "Write amounts, dates, times and the like in figures, in one form")
    verbatim: bool = option(False, 'Keep "um" and "uh", where the model writes them')
    chunking_strategy: Literal["auto", "none"] | Chunking = option(
        "auto", "`none` turns speech detection off"
    )
    vad_filter: bool = option(True, "Leave out what is not speech")
    audio_track: int | str | None = option(
        None,
        "A number from 0, a title or a language. Default: the track in `language`, or else the "
        "one marked as default",
        union_mode="left_to_right",
    )
    diarize: Annotated[bool | None, BeforeValidator(_unstated)] = option(
        None, "Say who speaks. A count of speakers implies it"
    )
    speakers: Count = option(None, "How many speak. Default: found")
    min_speakers: Count = option(None, "At least so many speak")
    max_speakers: Annotated[Annotated[int, Field(ge=1)] | None, BeforeValidator(_unstated)] = (
        option(None, "At most so many speak")
    )
    channels: bool = option(False, "Take each channel for a speaker")
    known_speaker_names: tuple[str, ...] = option(
        (), "A name for each voice sample. With no samples: for the channels or speakers, in order"
    )
    known_speaker_references: tuple[bytes, ...] = option(
        (), "A few seconds of each named person, as files or data URLs"
    )
    priority: NamedPriority = option(Priority.NORMAL, "`low` waits for everyone else's work")

    # Each edge sets these in a way of its own.
    task: Task = "transcribe"
    timing: Timing = "none"
    script: str = ""  # its words are timed, where it nearly agrees with the speech
    # `resolved` sets this, where the language's tag asks for Traditional Chinese.
    traditional: bool = False

    def __repr__(self) -> str:
        """The options without the script and the voice samples, which key a job's journal."""
        hidden = {"script": "", "known_speaker_references": ()}
        return f"Options({vars(self) | hidden})"

    @property
    def detection(self) -> SpeechDetection:
        strategy = self.chunking_strategy
        chunking = Chunking() if isinstance(strategy, str) else strategy
        return SpeechDetection(**vars(chunking), enabled=self.vad_filter and strategy != "none")

    @property
    def by_voice(self) -> bool:
        """Whether speakers are told apart by voice, where channels do not do that."""
        is_counted = bool(self.speakers or self.min_speakers or self.max_speakers)
        return is_counted if self.diarize is None else self.diarize

    @property
    def has_speakers(self) -> bool:
        return self.channels or self.by_voice

    @property
    def fewest_speakers(self) -> int:
        return (self.by_voice and (self.speakers or self.min_speakers)) or 1

    @property
    def most_speakers(self) -> int | None:
        return (self.speakers or self.max_speakers) if self.by_voice else None

    @property
    def for_text_decoders(self) -> list[str]:
        """The names of the options that are set, and that only a text decoder can follow."""
        neutral = {"prompt": "", "temperature": 0, **NEUTRAL_PENALTIES}
        return [name for name, value in neutral.items() if getattr(self, name) != value]

    def written_language(self, spoken: str | None) -> str | None:
        return "en" if self.task == "translate" else spoken

    def resolved(self, preset: Preset | None = None, quality: Quality = "balanced") -> "Options":
        """Add the preset, and spell each thing one way: `languages` then holds codes, and
        `language`, `initial_prompt` and `hotwords` are empty. `quality` is the default."""
        preset = preset or Preset()
        if _codes(self.language) and _codes(*self.languages):
            raise InvalidOption("Give either language or languages[], not both.", "languages")
        if self.by_voice:
            self._check_speakers()
        source = self if self.language.strip() or self.languages else preset
        tags = [source.language, *source.languages]
        prompt = " ".join(dict.fromkeys([self.initial_prompt, self.prompt]))
        keywords = map(tidy, [*self.keywords, *self._split_hotwords, *preset.keywords])
        replacements = {tidy(old): tidy(new) for old, new in self.replacements if tidy(old)}
        return replace(
            self,
            quality=self.quality or quality,
            language="",
            languages=_codes(*tags),
            traditional=self.traditional or any(map(asks_for_traditional, tags)),
            prompt=tidy(prompt) or tidy(preset.prompt),
            initial_prompt="",
            keywords=tuple(dict.fromkeys(filter(None, keywords))),
            hotwords=(),
            replacements=tuple((preset.replacements | replacements).items()),
            known_speaker_names=tuple(map(tidy, self.known_speaker_names)),
            known_speaker_references=self.known_speaker_references if self.by_voice else (),
            timing="segments" if self.has_speakers and self.timing == "none" else self.timing,
        )

    def check_sizes(self, most_characters: int, most_items: int) -> None:
        """Raise TooLarge for a long list or value. Prompts are bounded as a form is read."""
        given = {name: getattr(self, name) for name in fields.names(Options)}
        given["hotwords"] = self._split_hotwords
        given["replacements"] = tuple(max(pair, key=len) for pair in self.replacements)
        del given["prompt"], given["initial_prompt"]
        for name, value in given.items():
            items = value if isinstance(value, tuple) else (value,)
            if len(items) > most_items:
                raise TooLarge(
                    f"{name} has over {most_items} items. Send fewer, or raise max_list_items.",
                    name,
                )
            if any(isinstance(item, str) and len(item) > most_characters for item in items):
                raise TooLarge(
                    f"{name} has a value of over {most_characters} characters. Shorten it, or "
                    "raise max_text_chars.",
                    name,
                )

    @property
    def _split_hotwords(self) -> tuple[str, ...]:
        return tuple(word for listed in self.hotwords for word in listed.split(","))

    def _check_speakers(self) -> None:
        fewest, most = self.min_speakers or 1, self.max_speakers
        if most and fewest > most:
            raise InvalidOption(
                f"min_speakers ({fewest}) is above max_speakers ({most}). Change one.",
                "min_speakers",
            )
        if self.speakers and not fewest <= self.speakers <= (most or self.speakers):
            raise InvalidOption(
                f"speakers ({self.speakers}) is outside min_speakers and max_speakers. Give "
                "either the count or its bounds.",
                "speakers",
            )
        samples, names = len(self.known_speaker_references), len(self.known_speaker_names)
        if samples and (samples != names or samples > MOST_SPEAKERS):
            raise InvalidOption(
                f"There are {samples} known_speaker_references and {names} known_speaker_names. "
                f"Send one name for each, and {MOST_SPEAKERS} at most.",
                "known_speaker_references",
            )


def _codes(*spellings: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(language_code, spellings))))
