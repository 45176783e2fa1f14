"""The values through which model families and engines meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from asr_server.sampling import FinishReason

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class DecoderSpec:
    """The text decoder that an engine is to run."""

    folder: Path
    embeddings_in_prompt: bool  # otherwise they sit beside it, for cross-attention
    width: int
    vocabulary_size: int
    context: int  # positions for the prompt and the answer together
    max_rows: int  # of audio embeddings
    cache_values_per_position: int  # keys and values, over all layers
    stop_tokens: tuple[int, ...]
    suppressed_tokens: tuple[int, ...] = ()
    slow_step: bool = False  # on a CPU, reading the weights dominates a step, whatever the batch

    @property
    def is_whisper(self) -> bool:
        """Whisper's is the only decoder with cross-attention that the engines can run."""
        return not self.embeddings_in_prompt


@dataclass(frozen=True, eq=False)
class Prompt:
    tokens: tuple[int, ...]
    rows: Tensor  # (rows, width): the audio
    is_audio: tuple[bool, ...] | None = None  # the positions that rows take, if they are inside


@dataclass(frozen=True)
class Generation:
    tokens: tuple[int, ...]  # without the stop token
    logprobs: tuple[float, ...]
    finish_reason: FinishReason


class Branch(NamedTuple):
    """A beam: one of the last step's beams, by its place among them, and one more token."""

    parent: int
    token: int


class BeamDecoder(Protocol):
    def start(self, prompt: Prompt) -> Any:
        """A cache with one beam, which holds all of the prompt but its last token."""

    def step(self, caches: Sequence[Any], branches: Sequence[Sequence[Branch]]) -> Tensor:
        """Give each cache those beams. Returns the logits after each: (all beams, vocabulary)."""
