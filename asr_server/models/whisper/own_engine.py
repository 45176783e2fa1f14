"""An engine on the copy of Whisper's decoder that is loaded anyway, so it starts at no cost."""

from collections.abc import Sequence

import torch

from asr_server.models.tokens.engine.base import Placement
from asr_server.models.tokens.engine.stepwise import Running, StepwiseEngine
from asr_server.models.tokens.prompts import DecoderSpec
from asr_server.models.whisper.beam_search import BeamDecoder, Branch


class OwnEngine(StepwiseEngine):
    def __init__(
        self, spec: DecoderSpec, placement: Placement, slots: int, decoder: BeamDecoder
    ) -> None:
        super().__init__(spec, placement, slots)
        self._decoder = decoder

    def _next_logits(self, batch: Sequence[Running]) -> torch.Tensor:
        for running in batch:
            running.cache = running.cache or self._decoder.start(running.prompt)
        branches = [[Branch(0, (each.tokens or each.prompt.tokens)[-1])] for each in batch]
        return self._decoder.step([running.cache for running in batch], branches)
