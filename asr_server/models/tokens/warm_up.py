"""The clip that must pass through the engine before a worker calls itself ready."""

import math

import numpy as np

from asr_server import sampling
from asr_server.errors import ModelLoadError
from asr_server.models.base import SupportsTranscription
from asr_server.models.tokens.batcher import Batcher
from asr_server.options import Options
from asr_server.transcript import SAMPLE_RATE
from asr_server.worker.scheduler.order import Rank


async def warm_up(model: SupportsTranscription, batcher: Batcher) -> None:
    time = np.arange(SAMPLE_RATE, dtype=np.float32) / SAMPLE_RATE
    hum = 0.1 * np.sin(2 * np.pi * 150 * time) * np.sin(np.pi * time)
    prompt = model.prompt(
        await batcher.encode(hum.astype(np.float32), True, Rank()), Options(), None
    )
    parameters = sampling.resolve(
        Options(),
        embeddings_in_prompt=model.decoder.embeddings_in_prompt,
        audio_seconds=1,
        room=4,
    )
    answer = await batcher.decode(prompt, parameters, Rank())
    if answer.finish_reason == "error" or not all(map(math.isfinite, answer.logprobs)):
        raise ModelLoadError(
            "The model computes non-finite numbers. Fetch it again, or set dtype to float32."
        )
