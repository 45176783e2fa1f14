"""What a model family supplies. Importing this loads no torch."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from asr_server.audio.window import Samples
from asr_server.models.tokens.prompts import BeamDecoder, DecoderSpec, Prompt
from asr_server.options import Options, Quality
from asr_server.transcript import Span, Token

if TYPE_CHECKING:
    import torch

    from asr_server.models.checkpoints.checkpoint import Checkpoint
    from asr_server.models.checkpoints.vocabulary import Vocabulary


@dataclass(frozen=True)
class Capabilities:
    """What a checkpoint can do, read from its files without loading it."""

    languages: tuple[str, ...]
    window_seconds: float  # the most audio that it takes at once
    embeddings_in_prompt: bool  # which makes sampling penalties unsafe
    allows_float16: bool
    translates: bool = False
    word_times: bool = False
    itn_switch: bool = False  # it can be told to leave numbers as words
    default_language: str | None = None  # for checkpoints that were trained on one
    exports_decoder: bool = True  # its first load writes the decoder into the cache


@dataclass(frozen=True)
class Tuning:
    """Shortcuts that trade a little accuracy for speed. None leaves the choice to the family."""

    short_context: bool | None = None
    int8_encoder: bool | None = None


@dataclass(frozen=True, eq=False)
class Encoded:
    """The encoder's output for one window. It is reused for every decoding of that window."""

    rows: torch.Tensor  # (rows, width), for the decoder
    languages: dict[str, float] = field(default_factory=dict)  # probabilities, where it can tell
    no_speech_prob: float | None = None
    states: torch.Tensor | None = None  # whatever else the family needs for alignment
    short: bool = False  # computed with a short context, or with paired rows
    paired: bool = False  # each row stands for two


class SupportsTranscription(Hashable, Protocol):
    """An audio encoder, and the knowledge of how to prompt its text decoder."""

    decoder: DecoderSpec
    vocabulary: Vocabulary
    hint_tokens: int  # the budget for a caller's prompt and keywords together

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


@runtime_checkable
class SupportsAlignment(Protocol):
    """A model that can time its tokens."""

    def align(
        self, audio: Encoded, prompt: Prompt, tokens: Sequence[Token], length: int
    ) -> list[Span] | None:
        """Each token's samples in a clip of that length, or None where it cannot tell."""


@runtime_checkable
class SupportsRoughAlignment(Protocol):
    """A model with a cheaper alignment, which is good enough to find speech that has no words."""

    def align_roughly(
        self, audio: Encoded, prompt: Prompt, tokens: Sequence[Token], length: int
    ) -> list[Span] | None: ...


@runtime_checkable
class SupportsContinuation(Protocol):
    """A model that can take its prompt for the text that was spoken just before the audio."""

    continues_prompt: bool  # whether this checkpoint does

    def default_prompt(self, options: Options, language: str | None) -> str:
        """A prompt for callers who give no hints, where the model does badly with none."""


@runtime_checkable
class SupportsPairing(Protocol):
    """A model that can encode in less time, by merging its rows in pairs part of the way."""

    def encode_paired(self, clips: Sequence[Samples], quality: Quality) -> list[Encoded]:
        """As `encode` with a short context, where this checkpoint is not to be paired."""


@runtime_checkable
class SupportsBeamSearch(Protocol):
    """A model with a decoder of its own, in which many hypotheses share one encoding."""

    beam_decoder: BeamDecoder


@runtime_checkable
class SupportsTuning(Protocol):
    """A model that has shortcuts."""

    tuning: Tuning  # the ones that are in use
