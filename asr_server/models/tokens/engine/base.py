"""What an engine offers, and the checks that stand between a prompt and either engine."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass

import torch

from asr_server.errors import InvalidPrompt
from asr_server.models.tokens.prompts import DecoderSpec, Generation, Prompt
from asr_server.sampling import FinishReason, Sampling


@dataclass(frozen=True)
class Placement:
    """Where the model runs."""

    engine: str
    device: torch.device
    dtype: torch.dtype

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")


class Engine(ABC):
    """Decodes up to `slots` prompts at a time, one token a step."""

    def __init__(self, spec: DecoderSpec, placement: Placement, slots: int) -> None:
        self.spec = spec
        self.placement = placement
        self.slots = slots

    def has_room_for(self, sampling: Sampling) -> bool:
        """Whether a free slot can take such a prompt now."""
        return True

    def release_memory(self) -> None:  # noqa: B027
        """Give the cache's memory back. Call it only while nothing is being decoded."""

    def add(self, key: str, prompt: Prompt, sampling: Sampling) -> None:
        """Start decoding, or raise InvalidPrompt and leave the engine as it was."""
        check_prompt(prompt, sampling.max_tokens, self.spec)
        # Always a copy: vLLM keeps the tensor, so a later write to it would change the text.
        rows = prompt.rows.to(self.placement.dtype, copy=True)
        # One NaN stays in the cache, and spoils whichever request gets that block next.
        if not rows.sum(dtype=torch.float32).isfinite():
            bad = rows.numel() - int(rows.isfinite().sum())
            raise InvalidPrompt(
                f"{bad} of the {rows.numel()} audio embedding values are not finite. "
                "Check the checkpoint, or set dtype to float32."
            )
        self._add(key, Prompt(prompt.tokens, rows, prompt.is_audio), sampling)

    def abort(self, key: str) -> Generation:
        self._abort(key)
        return Generation((), (), "abort")

    @abstractmethod
    def step(self, resting: Set[str] = frozenset()) -> dict[str, Generation]:
        """Advance the prompts, and return those that ended. Any exception ends the worker.

        Those whose keys are `resting` may be left as they are, which makes a CPU's step shorter.
        """

    @abstractmethod
    def _add(self, key: str, prompt: Prompt, sampling: Sampling) -> None: ...

    @abstractmethod
    def _abort(self, key: str) -> None: ...

    def _generation(
        self, tokens: list[int], logprobs: list[float], reason: FinishReason
    ) -> Generation:
        kept = len(tokens) - (reason == "stop")
        return Generation(tuple(tokens[:kept]), tuple(logprobs[:kept]), reason)


def check_prompt(prompt: Prompt, max_tokens: int, spec: DecoderSpec) -> None:
    """Refuse whatever would raise inside a step, where it would end every caller's work."""
    shape = tuple(prompt.rows.shape)
    if len(shape) != 2 or shape[1] != spec.width:
        raise InvalidPrompt(
            f"The audio embeddings have the shape {shape}, but the decoder's width is {spec.width}."
        )
    if not 1 <= shape[0] <= spec.max_rows:
        raise InvalidPrompt(f"Got {shape[0]} audio rows; the decoder takes 1 to {spec.max_rows}.")
    if spec.embeddings_in_prompt:
        mask = prompt.is_audio or ()
        if len(mask) != len(prompt.tokens):
            raise InvalidPrompt(
                f"The audio mask has {len(mask)} positions, the prompt {len(prompt.tokens)}."
            )
        if sum(mask) != shape[0]:
            raise InvalidPrompt(f"Got {shape[0]} audio rows for {sum(mask)} placeholders.")
    if not prompt.tokens or not all(0 <= token < spec.vocabulary_size for token in prompt.tokens):
        raise InvalidPrompt(f"A prompt needs token ids, all from 0 to {spec.vocabulary_size - 1}.")
    if max_tokens < 1 or len(prompt.tokens) + max_tokens > spec.context:
        raise InvalidPrompt(
            f"A prompt of {len(prompt.tokens)} tokens and an answer of {max_tokens} do not fit "
            f"the decoder's {spec.context} positions."
        )


def merge_rows(prompt: Prompt, text_rows: torch.Tensor) -> torch.Tensor:
    """`text_rows`, (positions, width), with the audio's rows where the mask says."""
    mask = torch.tensor(prompt.is_audio, device=text_rows.device)
    return text_rows.masked_scatter(mask[:, None], prompt.rows)
