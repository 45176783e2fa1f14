"""The values through which model families and engines meet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from asr_server.sampling import FinishReason

if TYPE_CHECKING:
    from torch import Tensor, dtype

    from asr_server.models.tokens.engine.base import Engine, Placement


class VllmPlugin(Protocol):
    def engine_options(self, spec: DecoderSpec) -> dict[str, Any]: ...

    def after_loading(self, model: Any) -> None: ...

    def engine_input(self, key: str, prompt: Prompt) -> Any: ...


@dataclass(frozen=True)
class CrossAttention:
    """How to run a decoder that attends to the audio beside its prompt. No engine can unaided."""

    vllm_plugin: Callable[[], VllmPlugin]
    transformers_model: Callable[[Path, dtype], Any]


@dataclass(frozen=True)
class DecoderSpec:
    """The text decoder that an engine is to run."""

    folder: Path
    width: int
    vocabulary_size: int
    context: int  # positions for the prompt and the answer together
    max_rows: int  # of audio embeddings
    cache_values_per_position: int  # keys and values, over all layers
    stop_tokens: tuple[int, ...]
    suppressed_tokens: tuple[int, ...] = ()
    slow_step: bool = False  # on a CPU, reading the weights dominates a step, whatever the batch
    int8_layers: bool = False  # on a CPU, vLLM rounds the linear maps of its layers
    cross_attention: CrossAttention | None = None
    # Makes an engine with so many slots from weights that the family has loaded already.
    own_engine: Callable[[DecoderSpec, Placement, int], Engine] | None = None

    @property
    def embeddings_in_prompt(self) -> bool:
        return self.cross_attention is None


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
