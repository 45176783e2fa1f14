"""Inside the worker: load the model, then answer jobs until the front process goes."""

import asyncio
import gc
import logging
from collections.abc import Callable

import torch

from asr_server.checkpoints import lora
from asr_server.engine.loading import choose_placement, load_engine
from asr_server.errors import AsrError, TranscriptionFailed, out_of_gpu_memory
from asr_server.families import registry, torchaudio_import
from asr_server.worker.batcher import Batcher
from asr_server.worker.messages import Cancel, Done, Job, Load, Outcome, Pulse, Ready, Voted
from asr_server.worker.story import Story
from asr_server.worker.warm_up import warm_up

log = logging.getLogger(__name__)


class Service:
    def __init__(self, load: Load, send: Callable[[object], None]) -> None:
        self._send = send
        capabilities = registry.capabilities(load.checkpoint)
        placement = choose_placement(load.settings, capabilities.allows_float16)
        torchaudio_import.load()
        family = registry.model_class(load.checkpoint)
        self._model = family(lora.merged(load.checkpoint), placement.device, placement.dtype)
        if load.settings.short_context is not None:
            self._model.short_context = load.settings.short_context
        asked = load.settings.int8_encoder
        wanted = load.settings.dtype == "auto" if asked is None else asked
        int8 = wanted and self._model.use_int8(even_if_unmeasured=bool(asked))
        if load.checkpoint.base:
            gc.collect()  # merging may have left a whole model behind
        engine = load_engine(self._model.decoder, placement, load.settings)
        self._batcher = Batcher(self._model, engine)
        self._jobs: dict[int, asyncio.Task[None]] = {}
        self._ready = Ready(
            engine=placement.engine,
            device=placement.device.type,
            dtype=placement.dtype_name + " (encoder in int8)" * int8,
            threads=torch.get_num_threads(),
            slots=engine.slots,
        )

    async def run(self, inbox: asyncio.Queue[Job | Cancel]) -> None:
        await asyncio.gather(self._batcher.run(), self._serve(inbox))

    async def _serve(self, inbox: asyncio.Queue[Job | Cancel]) -> None:
        await warm_up(self._model, self._batcher)
        gc.enable()
        gc.freeze()  # or each full collection walks all that vLLM has imported: half a second
        self._send(self._ready)
        await asyncio.gather(self._pulse(), self._take_jobs(inbox))

    async def _pulse(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._send(Pulse(dict(self._batcher.stage_seconds)))
            self._batcher.stage_seconds.clear()

    async def _take_jobs(self, inbox: asyncio.Queue[Job | Cancel]) -> None:
        while True:
            match await inbox.get():
                case Job() as job:
                    self._jobs[job.id] = asyncio.create_task(self._answer(job))
                case Cancel(id) if id in self._jobs:
                    self._jobs.pop(id).cancel()

    async def _answer(self, job: Job) -> None:
        result: Outcome | AsrError
        try:
            story = Story(job, self._model, self._batcher)
            result = await story.run(lambda language: self._send(Voted(job.id, language)))
        except AsrError as error:
            result = error
        except Exception as error:  # a fault of ours fails this job, and no other
            log.exception("A window failed")
            result = TranscriptionFailed(
                out_of_gpu_memory(error)
                or f"The model failed on this recording ({type(error).__name__}). "
                "The server's log has the details."
            )
        self._jobs.pop(job.id, None)
        self._send(Done(job.id, result))
