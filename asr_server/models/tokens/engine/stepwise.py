"""An engine that samples for itself, from any decoder's logits, by vLLM's definitions and order."""

from abc import abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import torch

from asr_server.models.tokens.engine.base import Engine, Placement
from asr_server.models.tokens.prompts import DecoderSpec, Generation, Prompt
from asr_server.sampling import FinishReason, Sampling, loop_period


@dataclass
class Running:
    prompt: Prompt
    sampling: Sampling
    generator: torch.Generator
    cache: Any = None
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)


class StepwiseEngine(Engine):
    def __init__(self, spec: DecoderSpec, placement: Placement, slots: int) -> None:
        super().__init__(spec, placement, slots)
        self._suppressed = torch.tensor(spec.suppressed_tokens, dtype=torch.long)
        self._running: dict[str, Running] = {}

    @abstractmethod
    def _next_logits(self, batch: Sequence[Running]) -> torch.Tensor:
        """(prompts, vocabulary). It starts or extends each one's cache."""

    def _add(self, key: str, prompt: Prompt, sampling: Sampling) -> None:
        generator = torch.Generator()
        generator.manual_seed(generator.seed() if sampling.seed is None else sampling.seed)
        self._running[key] = Running(prompt, sampling, generator)

    def _abort(self, key: str) -> None:
        self._running.pop(key, None)

    @torch.inference_mode()
    def step(self, resting: Set[str] = frozenset()) -> dict[str, Generation]:
        batch = {key: each for key, each in self._running.items() if key not in resting}
        if not batch:
            return {}
        ended = {}
        every = self._next_logits(list(batch.values())).float().cpu()
        every.index_fill_(1, self._suppressed, -torch.inf)
        for (key, running), logits in zip(batch.items(), every, strict=True):
            token = _sample(logits, running)
            running.tokens.append(token)
            running.logprobs.append(float(logits.log_softmax(0)[token]))
            if reason := self._finish_reason(running):
                ended[key] = self._generation(running.tokens, running.logprobs, reason)
                del self._running[key]
        return ended

    def _finish_reason(self, running: Running) -> FinishReason | None:
        if running.tokens[-1] in self.spec.stop_tokens:
            return "stop"
        if len(running.tokens) >= running.sampling.max_tokens:
            return "length"
        if running.sampling.stop_loops and loop_period(running.tokens):
            return "repetition"
        return None


def _sample(logits: torch.Tensor, running: Running) -> int:
    sampling = running.sampling
    if sampling.repetition_penalty != 1 or sampling.frequency_penalty or sampling.presence_penalty:
        logits = _penalised(logits, running)
    if sampling.temperature == 0:
        return int(logits.numpy().argmax())  # torch's own is ten times slower on a CPU
    best, tokens = (logits / sampling.temperature).topk(min(sampling.top_k or 2**31, len(logits)))
    odds = best.softmax(0)
    odds[1:][odds.cumsum(0)[:-1] >= sampling.top_p] = 0
    return int(tokens[torch.multinomial(odds, 1, generator=running.generator)])


def _penalised(logits: torch.Tensor, running: Running) -> torch.Tensor:
    sampling = running.sampling
    counts = torch.bincount(torch.tensor(running.tokens, dtype=torch.long), minlength=len(logits))
    seen = (counts > 0).index_fill(0, torch.tensor(running.prompt.tokens), True)
    penalty = torch.where(seen, sampling.repetition_penalty, 1.0)
    logits = torch.where(logits > 0, logits / penalty, logits * penalty)
    return logits - (sampling.frequency_penalty * counts + sampling.presence_penalty * (counts > 0))
