"""Inside the worker: load the model, then answer items until the front process goes."""

import asyncio
import gc
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from asr_server.audio.window import Window
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.errors import AsrError, TranscriptionFailed, out_of_gpu_memory
from asr_server.messages import Cancel, Done, Load, Outcome, Pulse, Voted, WorkItem
from asr_server.models import registry
from asr_server.models.base import Heard
from asr_server.models.flaws import warnings_for
from asr_server.system import memory
from asr_server.system.machine import usable_cores
from asr_server.worker.scheduler import Rank, Scheduler
from asr_server.worker.scheduler.cores import Cores

IDLE_PULSES = 10  # seconds without work, after which memory is given back

log = logging.getLogger(__name__)


class Service:
    def __init__(self, load: Load, send: Callable[[object], None]) -> None:
        self._send, self._scheduler = send, Scheduler()
        family = registry.family_named(load.family)
        self.recognizer = family.load(load.checkpoint, load.settings, self._scheduler)
        if self.recognizer.ready.device == "cpu":
            self._scheduler.cores = Cores(load.turns)
        self._threads = load.settings.threads or usable_cores()
        self._beside_gpu = ThreadPoolExecutor(1, thread_name_prefix="speakers")
        self._items: dict[int, asyncio.Task[None]] = {}

    async def run(self, inbox: asyncio.Queue[WorkItem | Cancel]) -> None:
        await asyncio.gather(self._scheduler.run(), self._serve(inbox))

    async def _serve(self, inbox: asyncio.Queue[WorkItem | Cancel]) -> None:
        await self.recognizer.warm_up()
        gc.collect()  # loading leaves tensors in reference cycles
        gc.enable()
        gc.freeze()  # or each full collection walks all that vLLM has imported: half a second
        self._release_memory()
        self._send(self.recognizer.ready)
        await asyncio.gather(self._pulse(), self._take_items(inbox))

    async def _pulse(self) -> None:
        idle = IDLE_PULSES
        while True:
            await asyncio.sleep(1)
            idle = 0 if self._items or self._scheduler.stage_seconds else idle + 1
            if idle == IDLE_PULSES:
                self._release_memory()
            self._send(Pulse(dict(self._scheduler.stage_seconds), idle == IDLE_PULSES))
            self._scheduler.stage_seconds.clear()

    def _release_memory(self) -> None:
        self.recognizer.release_memory()
        memory.trim_heap()

    async def _take_items(self, inbox: asyncio.Queue[WorkItem | Cancel]) -> None:
        while True:
            match await inbox.get():
                case WorkItem() as item:
                    self._items[item.id] = self._scheduler.callers.spawn(self._answer(item))
                case Cancel(id) if id in self._items:
                    self._items.pop(id).cancel()

    async def _outcomes(self, item: WorkItem) -> tuple[Outcome, ...]:
        clock = self._scheduler.clock
        rank = clock.rank(item.options.priority, item.seconds, item.backlog, item.bulk)
        outcomes = [Outcome() for _ in item.windows]
        if item.transcribe:
            heard = await self.recognizer.recognize(
                item, rank, lambda language: self._send(Voted(item.id, language))
            )
            outcomes = list(map(outcome_of, heard))
        if speaker_model := item.speaker_model:
            for number, window in enumerate(item.windows):
                outcomes[number] += Outcome(voices=await self._voices(window, speaker_model, rank))
        return tuple(outcomes)

    async def _voices(self, window: Window, model: SpeakerModel, rank: Rank) -> Snippets:
        """The speaker model runs on the CPU, so a model on a GPU need not wait for it."""
        compute = partial(_snippets, window, model, self._threads)
        if self.recognizer.ready.device == "cpu":
            return await self._scheduler.run_speaker_model(compute, rank)
        found = asyncio.get_running_loop().run_in_executor(self._beside_gpu, compute)
        return await self._scheduler.callers.wait(found)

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


def outcome_of(heard: Heard) -> Outcome:
    """What the front process is sent, with the flaws put into words."""
    brief = tuple(flaw.span.times for flaw in heard.flaws if flaw.kind == "brief")
    warnings = (*heard.warnings, *warnings_for(heard.flaws))
    outcome = Outcome(heard.segments, warnings, heard.counts, brief, ballot=heard.ballot)
    return replace(outcome, ends_in_filler=heard.ends_in_filler)


def _snippets(window: Window, model: SpeakerModel, threads: int) -> Snippets:
    # Nothing of it is loaded until speakers are asked for.
    from asr_server.diarization.networks.snippet_finder import loaded

    return loaded(model, threads).snippets(window)
