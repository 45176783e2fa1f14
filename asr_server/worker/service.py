"""Inside the worker: load the model, then answer items until the front process goes."""

import asyncio
import gc
import logging
from collections.abc import Callable
from functools import partial

import torch

from asr_server.audio.window import Window
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.errors import AsrError, TranscriptionFailed, out_of_gpu_memory
from asr_server.messages import Cancel, Done, Load, Outcome, Pulse, Ready, Voted, WorkItem
from asr_server.models import registry
from asr_server.models.base import SupportsBeamSearch, SupportsTuning, Tuning
from asr_server.models.checkpoints import lora
from asr_server.models.tokens.batcher import Batcher
from asr_server.models.tokens.decoding.transcribe import transcribe_item
from asr_server.models.tokens.engine.beam_search import WithBeamSearch
from asr_server.models.tokens.engine.loading import choose_placement, choose_searches, load_engine
from asr_server.models.tokens.layers import torchaudio_import
from asr_server.models.tokens.warm_up import warm_up
from asr_server.settings import Settings
from asr_server.system import memory

IDLE_PULSES = 10  # seconds without work, after which memory is given back

log = logging.getLogger(__name__)


class Service:
    def __init__(self, load: Load, send: Callable[[object], None]) -> None:
        self._send, self._check_coverage = send, load.settings.check_coverage
        capabilities = registry.capabilities(load.checkpoint)
        placement = choose_placement(load.settings, capabilities.allows_float16)
        self._device = placement.device
        torchaudio_import.load()
        self._model = registry.load_model(
            lora.merged(load.checkpoint), placement.device, placement.dtype, _tuning(load.settings)
        )
        int8 = isinstance(self._model, SupportsTuning) and bool(self._model.tuning.int8_encoder)
        if load.checkpoint.base:
            gc.collect()  # merging may have left a whole model behind
        engine = load_engine(self._model.decoder, placement, load.settings)
        if isinstance(self._model, SupportsBeamSearch):
            searches = choose_searches(engine.spec, placement)
            engine = WithBeamSearch(engine, self._model.beam_decoder, searches)
        self._engine, self._batcher = engine, Batcher(self._model, engine)
        self._items: dict[int, asyncio.Task[None]] = {}
        self._ready = Ready(
            engine=placement.engine,
            device=placement.device.type,
            dtype=placement.dtype_name + " (encoder in int8)" * int8,
            threads=torch.get_num_threads(),
            slots=engine.slots,
        )

    async def run(self, inbox: asyncio.Queue[WorkItem | Cancel]) -> None:
        await asyncio.gather(self._batcher.run(), self._serve(inbox))

    async def _serve(self, inbox: asyncio.Queue[WorkItem | Cancel]) -> None:
        await warm_up(self._model, self._batcher)
        gc.collect()  # loading leaves tensors in reference cycles
        gc.enable()
        gc.freeze()  # or each full collection walks all that vLLM has imported: half a second
        self._release_memory()
        self._send(self._ready)
        await asyncio.gather(self._pulse(), self._take_items(inbox))

    async def _pulse(self) -> None:
        idle = IDLE_PULSES
        while True:
            await asyncio.sleep(1)
            idle = 0 if self._items or self._batcher.stage_seconds else idle + 1
            if idle == IDLE_PULSES:
                self._release_memory()
            self._send(Pulse(dict(self._batcher.stage_seconds)))
            self._batcher.stage_seconds.clear()

    def _release_memory(self) -> None:
        self._engine.release_memory()
        memory.trim_heap()

    async def _take_items(self, inbox: asyncio.Queue[WorkItem | Cancel]) -> None:
        while True:
            match await inbox.get():
                case WorkItem() as item:
                    self._items[item.id] = self._batcher.callers.spawn(self._answer(item))
                case Cancel(id) if id in self._items:
                    self._items.pop(id).cancel()

    async def _outcomes(self, item: WorkItem) -> tuple[Outcome, ...]:
        rank = self._batcher.clock.rank(
            item.options.priority, item.seconds, item.backlog, item.bulk
        )
        outcomes = [Outcome() for _ in item.windows]
        if item.transcribe:
            outcomes[:] = await transcribe_item(
                item,
                self._model,
                self._batcher,
                lambda code: self._send(Voted(item.id, code)),
                self._check_coverage,
            )
        if speaker_model := item.speaker_model:
            for number, window in enumerate(item.windows):
                hear = partial(_snippets, window, speaker_model, self._device)
                outcomes[number] += Outcome(voices=await self._batcher.listen(hear, rank))
        return tuple(outcomes)

    async def _answer(self, item: WorkItem) -> None:
        result: tuple[Outcome, ...] | AsrError
        try:
            result = await self._outcomes(item)
        except AsrError as error:
            result = error
        except Exception as error:  # a fault of ours fails this item, and no other
            log.exception("A window failed")
            result = TranscriptionFailed(
                out_of_gpu_memory(error)
                or f"The model failed on this recording ({type(error).__name__}). "
                "The server's log has the details."
            )
        self._items.pop(item.id, None)
        self._send(Done(item.id, result))


def _snippets(window: Window, model: SpeakerModel, device: torch.device) -> Snippets:
    from asr_server.diarization.networks.snippet_finder import (
        loaded,  # nothing of it, until speakers are asked for
    )

    return loaded(model, device).snippets(window)


def _tuning(settings: Settings) -> Tuning:
    """A number format that the operator chose is kept, unless int8 is asked for as well."""
    unasked = None if settings.dtype == "auto" else False
    int8 = unasked if settings.int8_encoder is None else settings.int8_encoder
    return Tuning(settings.short_context, int8)
