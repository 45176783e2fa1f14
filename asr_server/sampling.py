"""The sampling policy: the one way from a request to the parameters that an engine gets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from asr_server.errors import InvalidOption
from asr_server.fields import option

FinishReason = Literal["stop", "length", "repetition", "abort", "error"]

# Inclusive bounds. Past them logits or integers overflow inside the engine, which ends it.
RANGES: dict[str, tuple[float, float]] = {
    "temperature": (0, 1),
    "top_p": (0, 1),
    "top_k": (-1, 2**31 - 1),
    "seed": (0, 2**63 - 1),
    "repetition_penalty": (0.01, 2),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
}
NEUTRAL_PENALTIES = {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
LOWEST_TEMPERATURE = 0.01  # dividing logits by less overflows, so less means greedy

# A loop is a block of 12 to 64 tokens, three times in a row. Shorter blocks are caught as
# their multiples, so "no, no, no" is left alone until it has run for 36 tokens.
LOOP_SHORTEST, LOOP_LONGEST, LOOP_COUNT = 12, 64, 3

# English takes about 4 tokens a second; scripts that are spelt in bytes take several times that.
TOKENS_PER_SECOND, SPARE_TOKENS = 30, 24


@dataclass(frozen=True)
class SamplingRequest:
    """What a caller asked for. Every default is neutral, and none comes from a checkpoint."""

    temperature: float = option(0.0, "0 to 1. 0 is greedy")
    top_p: float = option(1.0, "Above 0, up to 1")
    top_k: int = option(0, "0 or -1 for no limit")
    seed: int | None = option(None, "0 to 2**63 - 1")
    repetition_penalty: float = option(1.0, "0.01 to 2. Forced to 1 for Fun-ASR and Qwen3-ASR")
    presence_penalty: float = option(0.0, "-2 to 2. Forced to 0 for Fun-ASR and Qwen3-ASR")
    frequency_penalty: float = option(0.0, "-2 to 2. Forced to 0 for Fun-ASR and Qwen3-ASR")

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:  # NaN fails every comparison
                raise InvalidOption(f"{name} must be from {low} to {high}, not {value}.", name)
        if self.top_p == 0:
            raise InvalidOption("top_p must be above 0. For greedy decoding, omit it.", "top_p")


@dataclass(frozen=True)
class Sampling:
    """What an engine is told. Made by `resolve` only."""

    temperature: float
    top_p: float
    top_k: int
    seed: int | None
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    max_tokens: int
    stop_loops: bool
    beams: int = 1


def resolve(
    request: SamplingRequest,
    *,
    embeddings_in_prompt: bool,
    audio_seconds: float,
    room: int,
    stop_loops: bool = True,
    beams: int = 1,
) -> Sampling:
    """Safe parameters for one window. `room` is the context left after the prompt, in tokens."""
    penalties = {name: getattr(request, name) for name in NEUTRAL_PENALTIES}
    if overridden_penalties(request, embeddings_in_prompt):
        _log_override()
        penalties = NEUTRAL_PENALTIES
    greedy = request.temperature < LOWEST_TEMPERATURE
    return Sampling(
        temperature=0.0 if greedy else request.temperature,
        top_p=1.0 if greedy else request.top_p,
        top_k=0 if greedy else max(request.top_k, 0),
        seed=None if greedy else request.seed,
        max_tokens=min(room, SPARE_TOKENS + round(TOKENS_PER_SECOND * audio_seconds)),
        stop_loops=stop_loops,
        beams=beams if allows_search(request, embeddings_in_prompt) else 1,
        **penalties,
    )


def allows_search(request: SamplingRequest, embeddings_in_prompt: bool) -> bool:
    """A caller's temperature, or a penalty that applies, takes the place of a beam search."""
    is_neutral = all(getattr(request, name) == off for name, off in NEUTRAL_PENALTIES.items())
    return request.temperature < LOWEST_TEMPERATURE and (is_neutral or embeddings_in_prompt)


def overridden_penalties(request: SamplingRequest, embeddings_in_prompt: bool) -> dict[str, float]:
    """The penalties that were asked for and will not apply, with the neutral value of each.

    vLLM applies penalties through the prompt's token ids. Positions that hold embeddings have
    none, so it reads placeholders or what an earlier request left there, and on a GPU can die.
    """
    if not embeddings_in_prompt:
        return {}
    return {name: off for name, off in NEUTRAL_PENALTIES.items() if getattr(request, name) != off}


def loop_period(tokens: Sequence[int]) -> int:
    """The length of the block that `tokens` ends by repeating, or 0 where it ends in no loop."""
    for size in range(LOOP_SHORTEST, min(LOOP_LONGEST, len(tokens) // LOOP_COUNT) + 1):
        tail = tokens[-size * LOOP_COUNT :]
        if tail[size:] == tail[:-size]:
            return next(step for step in range(1, size + 1) if tail[step:] == tail[:-step])
    return 0


@cache
def _log_override() -> None:
    logging.getLogger(__name__).warning(
        "Penalties are unsafe with audio embeddings in the prompt: repetition_penalty is forced "
        "to 1.0, presence_penalty and frequency_penalty to 0. This is logged once."
    )
