"""A decoder on transformers, for machines without vLLM, and the oracle in parity tests.

Prompts take turns and are not batched.
"""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from asr_server.models.tokens.engine.base import Placement, merge_rows
from asr_server.models.tokens.engine.stepwise import Running, StepwiseEngine
from asr_server.models.tokens.prompts import DecoderSpec


class TransformersEngine(StepwiseEngine):
    def __init__(self, spec: DecoderSpec, placement: Placement, slots: int) -> None:
        super().__init__(spec, placement, slots)
        if spec.cross_attention:
            self._model = spec.cross_attention.transformers_model(spec.folder, placement.dtype)
        else:
            kind = transformers.AutoModelForCausalLM
            self._model = kind.from_pretrained(spec.folder, dtype=placement.dtype)
        self._model.to(placement.device)

    def _next_logits(self, batch: Sequence[Running]) -> torch.Tensor:
        return torch.stack(list(map(self._forward, batch)))

    def _forward(self, running: Running) -> torch.Tensor:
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
        logits: torch.Tensor = output.logits[0, -1]
        return logits
