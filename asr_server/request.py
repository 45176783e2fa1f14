"""What a caller can ask for, under the names that the API, presets and the command line share."""

import base64
import hashlib
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from asr_server.errors import InvalidOption, TooLarge
from asr_server.sampling import SamplingRequest
from asr_server.text.languages import asks_for_traditional, language_code
from asr_server.text.words import tidy
from asr_server.transcript import CueLimits, Options, Priority, Quality, SpeechDetection

ResponseFormat = Literal["json", "text", "verbose_json", "srt", "vtt", "diarized_json", "md"]
Replacements = dict[Annotated[str, Field(pattern=r"\S")], str]
Parsed = TypeVar("Parsed", bound=BaseModel)

MOST_SPEAKERS = 50
_COUNTS = ("speakers", "min_speakers", "max_speakers")
_LONG_FIELDS = ("prompt", "initial_prompt", "known_speaker_references")


class Chunking(BaseModel):
    type: Literal["server_vad"] = "server_vad"
    threshold: float = Field(SpeechDetection.threshold, ge=0, le=1)
    prefix_padding_ms: int = Field(SpeechDetection.padding_ms, ge=0, le=5000)
    silence_duration_ms: int = Field(SpeechDetection.silence_ms, ge=0, le=10_000)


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
        """The model and the quality are recorded apart."""
        defaults = self.model_dump_json(exclude={"model", "quality"}, exclude_defaults=True)
        return hashlib.sha256(defaults.encode()).hexdigest()[:16]

    @field_validator("language", "languages")
    @classmethod
    def _known(cls, value: str | list[str]) -> str | list[str]:
        try:
            _codes([value] if isinstance(value, str) else value)
        except InvalidOption as error:
            raise ValueError(str(error).rstrip(".")) from None
        return value


def _field(default: Any, description: str, example: Any = None, **bounds: Any) -> Any:
    examples = None if example is None else [example]
    if default == []:
        bounds["fail_fast"] = True  # or each of a great many bad items gets an error of its own
    return Field(default, description=description, examples=examples, **bounds)


class Request(BaseModel):
    """Unknown fields are no error, since clients send those of other servers."""

    model_config = ConfigDict(allow_inf_nan=False)

    model: str = _field("", "A served model, a preset, or any of OpenAI's names", "whisper-1")
    response_format: ResponseFormat = "json"
    quality: Quality | None = _field(None, "Speed against accuracy. Default: the server's setting")
    language: str = _field("", "A code, name or region tag. Detected if absent or `auto`", "en")
    languages: list[str] = _field([], "Candidates. With several, each window chooses its own")
    prompt: str = _field("", "Text that the recording follows on from, or that shows a style")
    initial_prompt: str = _field("", "Another name for `prompt`. If both are sent, it goes first")
    keywords: list[str] = _field([], "Terms to favour")
    hotwords: list[str] = _field([], "The same as `keywords`, but split at commas")
    replacements: Replacements = _field(
        {}, 'Whole words to write otherwise, as a JSON object such as {"live box": "Livebox"}'
    )
    itn: bool = _field(True, "Write numbers as figures. Only Fun-ASR can turn this off")
    timestamp_granularities: list[Literal["word", "segment", "window"]] = _field(
        [], "For `verbose_json`. `window` alone skips alignment, and gives a segment a window"
    )
    word_timestamps: bool = _field(False, "Add `words` to any JSON answer")
    include: list[Literal["logprobs", "subtitles"]] = _field([], "Extra keys for JSON answers")
    stream: bool = _field(False, "Send server-sent events as the text is found")
    chunking_strategy: Literal["auto", "none"] | Chunking = _field(
        "auto", "`none` turns speech detection off"
    )
    vad_filter: bool = _field(True, "`false` is the same as `chunking_strategy=none`")
    audio_track: int | str | None = _field(
        None,
        "A number from 0, a title or a language. Default: the track in `language`, or else the "
        "one marked as default",
        union_mode="left_to_right",
    )
    diarize: bool | None = _field(None, "Say who speaks. `diarized_json` or a count implies it")
    speakers: int | None = _field(None, "How many speak. Default: found", ge=1, le=MOST_SPEAKERS)
    min_speakers: int | None = _field(None, "At least so many speak", ge=1, le=MOST_SPEAKERS)
    max_speakers: int | None = _field(None, "At most so many speak", ge=1)
    channels: bool = _field(False, "Take each channel for a speaker")
    known_speaker_names: list[str] = _field(
        [], "A name for each reference. With none: for the channels or speakers, in order"
    )
    known_speaker_references: list[str] = _field(
        [], "A few seconds of each named person, as data URLs or files", repr=False
    )
    max_line_width: int = _field(CueLimits.columns, "Of subtitles, in columns", ge=8, le=500)
    max_line_count: int = _field(CueLimits.lines, "Of a subtitle cue", ge=1, le=10)
    max_cue_seconds: float = _field(CueLimits.seconds, "Of a subtitle cue", ge=1, le=60)
    min_cue_seconds: float = _field(CueLimits.least_seconds, "Where pauses allow", ge=0, le=10)
    max_chars_per_second: float = _field(
        CueLimits.columns_per_second, "The reading speed that cues aim for", ge=1, le=100
    )
    priority: Literal["normal", "low"] = _field("normal", "`low` waits for everyone else's work")
    temperature: float = _field(0.0, "0 to 1. 0 is greedy")
    top_p: float = _field(1.0, "Above 0, up to 1")
    top_k: int = _field(0, "0 or -1 for no limit")
    seed: int | None = _field(None, "0 to 2**63 - 1")
    repetition_penalty: float = _field(1.0, "0.01 to 2. Forced to 1 for Fun-ASR and Qwen3-ASR")
    presence_penalty: float = _field(0.0, "-2 to 2. Forced to 0 for Fun-ASR and Qwen3-ASR")
    frequency_penalty: float = _field(0.0, "-2 to 2. Forced to 0 for Fun-ASR and Qwen3-ASR")

    @field_validator("word_timestamps", mode="before")
    @classmethod
    def _null_is_off(cls, value: Any) -> Any:
        return False if value in (None, "null", "None") else value

    @field_validator("diarize", *_COUNTS, mode="before")
    @classmethod
    def _null_is_unstated(cls, value: Any) -> Any:
        return None if str(value).lower() in ("null", "none", "auto") else value

    @classmethod
    def parse(cls: type[Parsed], fields: dict[str, Any]) -> Parsed:
        return parsed(cls, fields)

    def check_sizes(self, most_characters: int, most_items: int) -> None:
        """Prompts and references are bounded only as the form is read."""
        fields = dict(self) | {"hotwords": self._hotwords}
        fields["replacements"] = [max(pair, key=len) for pair in self.replacements.items()]
        for name, value in fields.items():
            items = value if isinstance(value, list) else [value]
            if len(items) > most_items:
                raise TooLarge(
                    f"{name} has over {most_items} items. Send fewer, or raise max_list_items.",
                    name,
                )
            longest = max((len(item) for item in items if isinstance(item, str)), default=0)
            if longest > most_characters and name not in _LONG_FIELDS:
                raise TooLarge(
                    f"{name} has a value of over {most_characters} characters. Shorten it, or "
                    "raise max_text_chars.",
                    name,
                )

    @property
    def _hotwords(self) -> list[str]:
        return [word for listed in self.hotwords for word in listed.split(",")]

    @property
    def cue_limits(self) -> CueLimits:
        return CueLimits(
            self.max_line_width,
            self.max_line_count,
            self.max_cue_seconds,
            self.min_cue_seconds,
            self.max_chars_per_second,
        )

    @property
    def wants_words(self) -> bool:
        return "word" in self.timestamp_granularities

    @property
    def by_voice(self) -> bool:
        is_counted = any(getattr(self, name) for name in _COUNTS)
        asked = is_counted if self.diarize is None else self.diarize
        return asked or self.response_format == "diarized_json"

    @property
    def has_speakers(self) -> bool:
        return self.channels or self.by_voice

    def options(
        self, preset: Preset | None = None, translate: bool = False, quality: Quality = "balanced"
    ) -> Options:
        """`quality` applies where the request names none."""
        preset = preset or Preset()
        if self.wants_words and self.response_format != "verbose_json":
            raise InvalidOption(
                "Word times need response_format=verbose_json.", "timestamp_granularities"
            )
        spoken = _codes([self.language]), _codes(self.languages)
        if all(spoken):
            raise InvalidOption("Give either language or languages[], not both.", "languages")
        source = self if self.language.strip() or self.languages else preset
        prompts = dict.fromkeys([self.initial_prompt, self.prompt])
        keywords = map(tidy, [*self.keywords, *self._hotwords, *preset.keywords])
        replacements = {tidy(old): tidy(new) for old, new in self.replacements.items() if tidy(old)}
        channels = self.has_speakers
        fewest, most = self._speaker_counts() if self.by_voice else (1, None)
        subtitles = self.response_format in ("srt", "vtt", "md") or "subtitles" in self.include
        verbose = self.response_format == "verbose_json"
        timed = channels or subtitles or (verbose and self.timestamp_granularities != ["window"])
        timed = timed or self.word_timestamps
        sampling = self.model_dump(include=set(SamplingRequest.__annotations__))
        return Options(
            task="translate" if translate else "transcribe",
            languages=_codes([source.language, *source.languages]),
            traditional=any(map(asks_for_traditional, [source.language, *source.languages])),
            prompt=tidy(" ".join(prompts)) or tidy(preset.prompt),
            keywords=tuple(dict.fromkeys(filter(None, keywords))),
            replacements=tuple((preset.replacements | replacements).items()),
            itn=self.itn,
            timing="words" if self.wants_words else "segments" if timed else "none",
            sampling=SamplingRequest(**sampling),
            detection=self._detection(),
            track=self.audio_track,
            by_channel=channels,
            speaker_names=tuple(map(tidy, self.known_speaker_names)),
            priority=Priority[self.priority.upper()],
            quality=self.quality or quality,
            by_voice=self.by_voice,
            fewest_speakers=fewest,
            most_speakers=most,
            references=self._references() if self.by_voice else (),
        )

    def _speaker_counts(self) -> tuple[int, int | None]:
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
        return self.speakers or fewest, self.speakers or most

    def _references(self) -> tuple[bytes, ...]:
        urls, names = self.known_speaker_references, self.known_speaker_names
        if urls and (len(urls) != len(names) or len(urls) > MOST_SPEAKERS):
            raise InvalidOption(
                f"There are {len(urls)} known_speaker_references and {len(names)} "
                f"known_speaker_names. Send one name for each, and {MOST_SPEAKERS} at most.",
                "known_speaker_references",
            )
        return tuple(_from_data_url(url, number, names[number]) for number, url in enumerate(urls))

    def _detection(self) -> SpeechDetection:
        strategy = self.chunking_strategy
        if isinstance(strategy, str):
            return SpeechDetection(enabled=self.vad_filter and strategy == "auto")
        return SpeechDetection(
            enabled=self.vad_filter,
            threshold=strategy.threshold,
            padding_ms=strategy.prefix_padding_ms,
            silence_ms=strategy.silence_duration_ms,
        )


def parsed(kind: type[Parsed], fields: dict[str, Any]) -> Parsed:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problem = max(error.errors(), key=lambda problem: len(problem["loc"]))
        name = str(problem["loc"][0])
        raise InvalidOption(f"{name} is not valid: {problem['msg']}.", name) from None


def bad_reference(number: int, name: str, fault: str) -> InvalidOption:
    message = f"The voice sample for {name[:100]!r} (known_speaker_references[{number}]) {fault}"
    return InvalidOption(message, "known_speaker_references")


def data_url(audio: bytes) -> str:
    return f"data:application/octet-stream;base64,{base64.b64encode(audio).decode()}"


def _from_data_url(url: str, number: int, name: str) -> bytes:
    head, _, data = url.strip().partition(",")
    with suppress(ValueError):
        if head.lower().startswith("data:") and head.lower().endswith(";base64"):
            return base64.b64decode(data)
    fault = "is not a data URL. Send `data:audio/wav;base64,` and the file in Base64."
    raise bad_reference(number, name, fault)


def _codes(spellings: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(language_code, spellings))))
