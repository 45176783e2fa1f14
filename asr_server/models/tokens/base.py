"""What a family supplies, if we run its audio encoder and vLLM runs its text decoder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch

from asr_server.audio.window import Samples
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.prompts import DecoderSpec, Prompt
from asr_server.models.tokens.vocabulary import Vocabulary
from asr_server.options import Options, Quality
from asr_server.transcript import Span, Token


@dataclass(frozen=True)
class Tuning:
    """Shortcuts that trade a little accuracy for speed. None leaves the choice to the family."""

    short_context: bool | None = None
    int8_encoder: bool | None = None


@dataclass(frozen=True)
class Thresholds:
    """Where a family's text becomes suspect. These defaults were measured with Whisper."""

    # Mean log-probabilities of a hypothesis's tokens.
    low_logprob: float = -1.0
    fluent_logprob: float = -0.8
    brief_logprob: float = -0.7  # that a brief stretch needs, since it gets no second try
    # The no-speech probability above which the model votes for noise.
    no_speech_over_clear: float = 0.6
    no_speech_over_unclear: float = 0.5
    near_no_speech: float = 0.4  # a short context understates the probability by up to 0.2
    # Turbo's top language has 0.9 or more for speech in loud noise, and 0.7 or less for noise.
    language_of_speech: float = 0.8
    fewest_tokens_per_second: float = 1.2  # of detected speech; slow English has about 2.5


@dataclass(frozen=True, eq=False)
class Encoded:
    """The encoder's output for one window. It is reused for every decoding of that window."""

    rows: torch.Tensor  # (rows, width), for the decoder
    languages: dict[str, float] = field(default_factory=dict)  # probabilities, where it can tell
    no_speech_prob: float | None = None
    states: torch.Tensor | None = None  # whatever else the family needs for alignment
    short: bool = False  # computed with a short context, or with paired rows
    paired: bool = False  # each row stands for two


class SupportsTranscription(Protocol):
    """An audio encoder, and the knowledge of how to prompt its text decoder.

    Subclass it, and write `__init__`, `encode`, `prompt` and `read`. The rest has defaults.
    """

    decoder: DecoderSpec
    vocabulary: Vocabulary
    hint_tokens: int  # the budget for a caller's prompt and keywords together

    thresholds: Thresholds = Thresholds()
    tuning: Tuning = Tuning()  # the shortcuts that are in use
    allows_float16: bool = False
    takes_adapters: bool = False  # `__init__` merges a LoRA adapter into its base
    continues_prompt: bool = False  # it takes its prompt for what was said just before the audio
    aligns_roughly: bool = False  # `align` has a cheaper way, good enough to find skipped speech
    beams: int = 1  # for quality=accurate. With more, `extend` must give an engine that searches

    def __hash__(self) -> int:
        return id(self)

    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, tuning: Tuning
    ) -> None:
        """Load strictly: a missing tensor is a ModelLoadError that names it."""

    def encode(self, clips: Sequence[Samples], short: bool = False) -> list[Encoded]:
        """Embeddings for each 16 kHz clip, the same whatever else is in the batch.

        `short` allows a model that pads its input to use a short context.
        """

    def prompt(self, audio: Encoded, options: Options, language: str | None) -> Prompt:
        """The decoder's prompt. The caller's words must stay text, never control tokens."""

    def read(self, tokens: Sequence[int]) -> tuple[list[bytes], str | None]:
        """Each token's share of the text (none for control tags), and any language it names."""

    def align(
        self,
        audio: Encoded,
        prompt: Prompt,
        tokens: Sequence[Token],
        length: int,
        roughly: bool = False,
    ) -> list[Span] | None:
        """Each token's samples in a clip of that length, or None where the model cannot tell."""
        return None

    def encode_paired(self, clips: Sequence[Samples], quality: Quality) -> list[Encoded]:
        """Encode in less time, by merging rows in pairs as early as that quality allows."""
        return self.encode(clips, short=True)

    def default_prompt(self, options: Options, language: str | None) -> str:
        """A prompt for callers who give no hints, where the model does badly with none."""
        return ""

    def extend(self, engine: Engine) -> Engine:
        """The engine to decode with, given the one that was loaded for `decoder`."""
        return engine
