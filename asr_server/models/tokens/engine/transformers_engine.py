"""A small decoder on transformers, for machines without vLLM, and the oracle in parity tests.

Prompts take turns and are not batched. Sampling follows vLLM's definitions and order.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

from asr_server.models.tokens.engine.base import Engine, Placement, merge_rows
from asr_server.models.tokens.prompts import DecoderSpec, Generation, Prompt
from asr_server.sampling import FinishReason, Sampling, loop_period


@dataclass
class _Running:
    prompt: Prompt
    sampling: Sampling
    generator: torch.Generator
    cache: Any = None
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)


class TransformersEngine(Engine):
    def __init__(self, spec: DecoderSpec, placement: Placement, slots: int) -> None:
        super().__init__(spec, placement, slots)
        if spec.cross_attention:
            self._model = spec.cross_attention.transformers_model(spec.folder, placement.dtype)
        else:
            kind = transformers.AutoModelForCausalLM
            self._model = kind.from_pretrained(spec.folder, dtype=placement.dtype)
        self._model.to(placement.device)
        self._suppressed = torch.tensor(spec.suppressed_tokens, dtype=torch.long)
        self._running: dict[str, _Running] = {}

    def _add(self, key: str, prompt: Prompt, sampling: Sampling) -> None:
        generator = torch.Generator()
        generator.manual_seed(generator.seed() if sampling.seed is None else sampling.seed)
        self._running[key] = _Running(prompt, sampling, generator)

    def _abort(self, key: str) -> None:
        self._running.pop(key, None)

    @torch.inference_mode()
    def step(self) -> dict[str, Generation]:
        ended = {}
        for key, running in list(self._running.items()):
            logits = self._next_logits(running).index_fill(0, self._suppressed, -torch.inf)
            token = _sample(logits, running)
            running.tokens.append(token)
            running.logprobs.append(float(logits.log_softmax(0)[token]))
            if reason := self._finish_reason(running):
                ended[key] = self._generation(running.tokens, running.logprobs, reason)
                del self._running[key]
        return ended

    def _next_logits(self, running: _Running) -> torch.Tensor:
        prompt = running.prompt
        new = torch.tensor([running.tokens[-1:] or prompt.tokens], device=self.placement.device)
        inputs: dict[str, Any]
        if prompt.is_audio is None:
            inputs = {"decoder_input_ids": new, "encoder_outputs": (prompt.rows[None],)}
        elif running.tokens:
            inputs = {"input_ids": new}
        else:
            text_rows = self._model.get_input_embeddings()(new[0])
            inputs = {"inputs_embeds": merge_rows(prompt, text_rows)[None], "logits_to_keep": 1}
        output = self._model(**inputs, past_key_values=running.cache, use_cache=True)
        running.cache = output.past_key_values
        logits: torch.Tensor = output.logits[0, -1].float().cpu()
        return logits

    def _finish_reason(self, running: _Running) -> FinishReason | None:
        if running.tokens[-1] in self.spec.stop_tokens:
            return "stop"
        if len(running.tokens) >= running.sampling.max_tokens:
            return "length"
        if running.sampling.stop_loops and loop_period(running.tokens):
            return "repetition"
        return None


def _sample(logits: torch.Tensor, running: _Running) -> int:
    sampling = running.sampling
    counts = torch.bincount(torch.tensor(running.tokens, dtype=torch.long), minlength=len(logits))
    seen = (counts > 0).index_fill(0, torch.tensor(running.prompt.tokens), True)
    penalty = torch.where(seen, sampling.repetition_penalty, 1.0)
    logits = torch.where(logits > 0, logits / penalty, logits * penalty)
    logits -= sampling.frequency_penalty * counts + sampling.presence_penalty * (counts > 0)
    if sampling.temperature == 0:
        return int(logits.argmax())
    best, tokens = (logits / sampling.temperature).topk(min(sampling.top_k or 2**31, len(logits)))
    odds = best.softmax(0)
    odds[1:][odds.cumsum(0)[:-1] >= sampling.top_p] = 0
    return int(tokens[torch.multinomial(odds, 1, generator=running.generator)])
