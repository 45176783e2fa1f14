"""How a transcript is to be shown. None of this changes its words."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, with_config

from asr_server.errors import InvalidOption
from asr_server.fields import option
from asr_server.options import Options, Timing

ResponseFormat = Literal[
    "json", "text", "verbose_json", "srt", "vtt", "diarized_json", "md", "docx"
]
Format = ResponseFormat | Literal["tsv"]
Flag = Annotated[bool, BeforeValidator(lambda on: False if on in (None, "null", "None") else on)]


@dataclass(frozen=True)
class CueLimits:
    max_line_width: int = option(42, "Of subtitles, in columns", ge=8, le=500)
    max_line_count: int = option(2, "Of a subtitle cue", ge=1, le=10)
    max_cue_seconds: float = option(7.0, "Of a subtitle cue", ge=1, le=60)
    min_cue_seconds: float = option(1.0, "Of a subtitle cue, where pauses allow", ge=0, le=10)
    max_chars_per_second: float = option(17.0, "The reading speed that cues aim for", ge=1, le=100)

    @property
    def keeps_cues(self) -> bool:
        """Whether a script's own cues stay. Another width or count of lines lays them out anew."""
        usual = (CueLimits.max_line_width, CueLimits.max_line_count)
        return (self.max_line_width, self.max_line_count) == usual

    @property
    def keeps_lengths(self) -> bool:
        """Whether a script's own cues may keep their lengths. Another pace times them anew."""
        usual = (CueLimits.min_cue_seconds, CueLimits.max_chars_per_second)
        return (self.min_cue_seconds, self.max_chars_per_second) == usual


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class Layout(CueLimits):
    response_format: ResponseFormat = option("json", "The format of the answer")
    timestamp_granularities: tuple[Literal["word", "segment", "window"], ...] = option(
        (), "For `verbose_json`. `window` alone skips alignment, and gives a segment a window"
    )
    word_timestamps: Flag = option(False, "Add `words` to any JSON answer")
    include: tuple[Literal["logprobs", "subtitles"], ...] = option(
        (), "Extra keys for JSON answers"
    )

    # `showing` sets these from the options.
    has_turns: bool = False  # plain JSON lists the speakers' turns
    has_speakers: bool = False

    @property
    def wants_words(self) -> bool:
        return "word" in self.timestamp_granularities

    @property
    def skips_alignment(self) -> bool:
        return self.timestamp_granularities == ("window",)

    @property
    def timing(self) -> Timing:
        """The times that a transcript must have, to be shown in this way."""
        if self.wants_words and self.response_format != "verbose_json":
            raise InvalidOption(
                "Word times need response_format=verbose_json.", "timestamp_granularities"
            )
        if self.wants_words:
            return "words"
        is_timed = self.response_format in ("srt", "vtt", "md", "docx")
        is_timed |= "subtitles" in self.include
        is_verbose = self.response_format == "verbose_json" and not self.skips_alignment
        return "segments" if is_timed or is_verbose or self.word_timestamps else "none"

    def applied_to(self, options: Options) -> Options:
        """The options, with whatever this layout needs of the transcript."""
        diarize = True if self.response_format == "diarized_json" else options.diarize
        return replace(options, timing=self.timing, diarize=diarize)

    def showing(self, options: Options) -> "Layout":
        """This layout, for a transcript that was made with these options."""
        return replace(self, has_turns=options.by_voice, has_speakers=options.has_speakers)
