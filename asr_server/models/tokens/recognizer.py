"""The recogniser for every family that is a `SupportsTranscription`."""

import gc
import math
from collections.abc import Callable

import numpy as np
import torch

from asr_server import sampling
from asr_server.errors import ModelLoadError
from asr_server.messages import Ready, WorkItem
from asr_server.models.base import Heard
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.decoding.transcribe import transcribe_windows
from asr_server.models.tokens.base import SupportsTranscription, Tuning
from asr_server.models.tokens.batcher import Batcher
from asr_server.models.tokens.engine.loading import choose_placement, load_engine
from asr_server.models.tokens.layers import torchaudio_import
from asr_server.models.tokens.passes import TokenPasses
from asr_server.options import Options
from asr_server.settings import Settings
from asr_server.transcript import SAMPLE_RATE
from asr_server.worker.scheduler import Rank, Scheduler


class TokenRecognizer:
    def __init__(
        self,
        family: type[SupportsTranscription],
        checkpoint: Checkpoint,
        settings: Settings,
        scheduler: Scheduler,
    ) -> None:
        if checkpoint.base and not family.takes_adapters:
            raise ModelLoadError(
                f"{checkpoint.name} is an adapter for a model that is not Whisper. Merge it with "
                "PEFT's merge_and_unload, and name the saved model."
            )
        placement = choose_placement(settings, family.allows_float16)
        torchaudio_import.load()
        tuning = Tuning(settings.short_context, settings.wants_int8)
        self.model = family(checkpoint, placement.device, placement.dtype, tuning)
        if checkpoint.base:
            gc.collect()  # merging may have left a whole model behind
        self._engine = self.model.extend(load_engine(self.model.decoder, placement, settings))
        self._batcher = Batcher(self.model, self._engine, scheduler)
        self._checks_coverage = settings.check_coverage
        int8 = " (with int8)" if self.model.tuning.int8_encoder else ""
        self.ready = Ready(
            engine=placement.engine,
            device=placement.device.type,
            dtype=placement.dtype_name + int8,
            threads=torch.get_num_threads(),
            slots=self._engine.slots,
        )

    async def warm_up(self) -> None:
        """Pass a hum through the encoder and the engine."""
        time = np.arange(SAMPLE_RATE, dtype=np.float32) / SAMPLE_RATE
        hum = 0.1 * np.sin(2 * np.pi * 150 * time) * np.sin(np.pi * time)
        audio = await self._batcher.encode(hum.astype(np.float32), True, Rank())
        parameters = sampling.resolve(
            Options(),
            embeddings_in_prompt=self.model.decoder.embeddings_in_prompt,
            audio_seconds=1,
            room=4,
        )
        prompt = self.model.prompt(audio, Options(), None)
        answer = await self._batcher.decode(prompt, parameters, Rank())
        if answer.finish_reason == "error" or not all(map(math.isfinite, answer.logprobs)):
            raise ModelLoadError(
                "The model computes non-finite numbers. Fetch it again, or set dtype to float32."
            )

    async def recognize(
        self, item: WorkItem, rank: Rank, on_vote: Callable[[str | None], None]
    ) -> list[Heard]:
        passes = TokenPasses(item, rank, self.model, self._batcher, self._checks_coverage)
        return await transcribe_windows(passes, item.windows, on_vote)

    def release_memory(self) -> None:
        self._engine.release_memory()
