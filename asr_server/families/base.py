"""What a model family supplies. Importing this loads no torch."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from asr_server.prompts import DecoderSpec, Prompt
from asr_server.transcript import Options, Span, Token
from asr_server.window import Samples

if TYPE_CHECKING:
    import torch

    from asr_server.checkpoints.checkpoint import Checkpoint
    from asr_server.checkpoints.vocabulary import Vocabulary


@dataclass(frozen=True)
class Capabilities:
    """What a checkpoint can do, read from its files without loading it."""

    languages: tuple[str, ...]
    window_seconds: float  # the most audio that it hears at once
    embeddings_in_prompt: bool
    allows_float16: bool
    translates: bool = False
    word_times: bool = False
    itn_switch: bool = False  # it can be told to leave numbers as words
    default_language: str | None = None  # for checkpoints that were trained on one


@dataclass(frozen=True, eq=False)
class Encoded:
    """One window as the model heard it. Computed once, and used for every attempt."""

    rows: torch.Tensor  # (rows, width), for the decoder
    languages: dict[str, float] = field(default_factory=dict)  # probabilities, where it can tell
    no_speech_prob: float | None = None
    states: torch.Tensor | None = None  # whatever else the family needs for alignment
    short: bool = False  # computed with a short context


class SupportsTranscription(Hashable, Protocol):
    """An audio encoder, and the knowledge of how to prompt its text decoder."""

    decoder: DecoderSpec
    vocabulary: Vocabulary
    hint_tokens: int  # the budget for a caller's prompt and keywords together
    continues_prompt: bool  # it takes hints for the text just before the audio
    short_context: bool  # whether this checkpoint is known to do as well with one

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        """Load strictly: a missing tensor is a ModelLoadError that names it."""

    def use_int8(self, even_if_unmeasured: bool) -> bool:
        """Go over to a faster encoder, where there is one and it is known to do as well."""

    def encode(self, clips: Sequence[Samples], short: bool = False) -> list[Encoded]:
        """Embeddings for each 16 kHz clip, the same whatever else is in the batch.

        `short` allows a model that pads its input to skimp on the padding.
        """

    def prompt(self, audio: Encoded, options: Options, language: str | None) -> Prompt:
        """The decoder's prompt. The caller's words must stay text, never control tokens."""

    def default_prompt(self, options: Options, language: str | None) -> str:
        """A prompt for callers who give no hints, where the model does badly with none."""

    def read(self, tokens: Sequence[int]) -> tuple[list[bytes], str | None]:
        """Each token's share of the text (none for control tags), and any language it names."""

    def align(
        self, audio: Encoded, prompt: Prompt, tokens: Sequence[Token], length: int
    ) -> list[Span] | None:
        """Each token's samples in a clip of that length, or None where it cannot tell."""
