"""What a family supplies, if we run its audio encoder and vLLM runs its text decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch

from asr_server.audio.window import Samples
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.decoding.encoding import Encoding, Thresholds
from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.prompts import DecoderSpec, Prompt
from asr_server.models.tokens.vocabulary import Vocabulary
from asr_server.options import Options
from asr_server.transcript import Span, Token


@dataclass(frozen=True)
class Tuning:
    """Shortcuts that trade a little accuracy for speed. None leaves the choice to the family."""

    short_context: bool | None = None
    int8_encoder: bool | None = None


@dataclass(frozen=True, eq=False)
class Encoded(Encoding):
    rows: torch.Tensor  # (rows, width), for the decoder
    states: torch.Tensor | None = None  # whatever else the family needs for alignment


class Reading(NamedTuple):
    """A clip's text, to be timed."""

    audio: Encoded
    prompt: Prompt
    tokens: Sequence[Token]
    length: int  # of the clip, in samples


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

    def align(self, readings: Sequence[Reading], roughly: bool = False) -> list[list[Span] | None]:
        """For each reading, its tokens' samples, or None where the model cannot tell."""
        return [None] * len(readings)

    def encode_paired(self, clips: Sequence[Samples]) -> list[Encoded]:
        """Encode in less time, by merging rows in pairs."""
        return self.encode(clips, short=True)

    def default_prompt(self, options: Options, language: str | None) -> str:
        """A prompt for callers who give no hints, where the model does badly with none."""
        return ""

    def extend(self, engine: Engine) -> Engine:
        """The engine to decode with, given the one that was loaded for `decoder`."""
        return engine
