"""One served model, with a worker on each of its GPUs, or else just one worker."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from typing import Protocol

from asr_server.diarization.lazy_model import LazySpeakerModel
from asr_server.messages import Load, Outcome, WorkItem
from asr_server.models import registry
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.options import Priority
from asr_server.pool.client import WorkerClient
from asr_server.settings import Settings
from asr_server.system.gpu import Card

MOST_ITEMS_PER_WORKER = 64  # of one recording, in flight
SLOTS_PER_PARTIAL = 16  # partial results come every second, so a few of them fill the model


class ServedModel:
    def __init__(self, checkpoint: Checkpoint, settings: Settings, name: str = "") -> None:
        """Reads only the checkpoint's config. `name` is how the settings spell the model."""
        self.checkpoint = checkpoint
        self.capabilities = registry.capabilities(checkpoint)
        self.created = int(checkpoint.weight_files()[0].stat().st_mtime)
        self.limits = settings.audio_limits
        self.speaker_model = LazySpeakerModel(settings.speaker_model)
        cards: list[Card | None] = [*settings.cards_for(name, checkpoint.name)]
        load = Load(registry.family_of(checkpoint).__name__, checkpoint, settings)
        self.workers = [WorkerClient(replace(load, card=card)) for card in cards or [None]]
        self.leases: Counter[Priority] = Counter()  # that are held now
        # Where models are loaded on demand, a `Residency` sets these two.
        self.is_resting = False  # unloaded, or being loaded for a caller
        self.keep_loaded: Callable[[ServedModel], AbstractAsyncContextManager[object]] = nullcontext
        # Totals since the start, for the metrics.
        self.audio_seconds = self.reading_seconds = 0.0
        self.penalties_overridden = 0

    async def start(self) -> None:
        """Start the workers.

        Always follow with `close`, also after a failure. It can then be started again.
        """
        first, *others = self.workers
        await first.start()  # it fills the caches of merged weights and compiled kernels
        starting = [asyncio.create_task(worker.start()) for worker in others]
        try:
            await asyncio.gather(*starting)
        finally:
            for task in starting:
                task.cancel()
            await asyncio.gather(*starting, return_exceptions=True)

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self.workers))

    async def watch(self) -> None:
        """Supervise the workers. Raises ModelLoadError once any worker cannot be replaced."""
        await asyncio.gather(*(worker.watch() for worker in self.workers))

    @asynccontextmanager
    async def lease(self, priority: Priority) -> AsyncIterator["Lease"]:
        """The only way to send work to the model. It waits for a load, and not for a restart."""
        self.require_healthy()
        async with self.keep_loaded(self):
            self.leases[priority] += 1
            try:
                yield Lease(self, priority)
            finally:
                self.leases[priority] -= 1

    def least_busy(self) -> WorkerClient:
        return min(self.workers, key=lambda worker: (not worker.healthy, worker.waiting_seconds()))

    async def wait_until_available(self) -> None:
        """Through the first start or a restart."""
        if not self.is_resting:
            await self.least_busy().wait_until_healthy()

    def require_healthy(self) -> None:
        if not self.is_resting:
            self.least_busy().require_healthy()

    def has_time_for_partial(self) -> bool:
        """Whether a partial result may be decoded now.

        Partial results for live turns give way to finished turns.
        """
        if not self.healthy or self.leases[Priority.LIVE]:
            return False
        return self.leases[Priority.PARTIAL] < max(1, self.slots // SLOTS_PER_PARTIAL)

    @property
    def healthy(self) -> bool:
        return any(worker.healthy for worker in self.workers)

    @property
    def is_available(self) -> bool:
        return self.is_resting or self.healthy

    @property
    def slots(self) -> int:
        return sum(worker.ready.slots for worker in self.workers if hasattr(worker, "ready"))

    @property
    def waiting(self) -> int:
        """The work items that are queued or running."""
        return sum(worker.waiting() for worker in self.workers)

    @property
    def counts(self) -> Counter[str]:
        return sum((worker.counts for worker in self.workers), Counter())

    @property
    def stage_seconds(self) -> Counter[str]:
        return sum((worker.stage_seconds for worker in self.workers), Counter())


class SupportsWork(Protocol):
    """A lease, or something that stands before one."""

    @property
    def share(self) -> int: ...

    async def run(
        self, item: WorkItem, on_vote: Callable[[str | None], None]
    ) -> tuple[Outcome, ...]: ...


class Lease:
    """The use of a model by one recording, or by one piece of a live turn."""

    def __init__(self, model: ServedModel, priority: Priority) -> None:
        self._model, self._priority = model, priority

    @property
    def revision(self) -> str:
        return self._model.checkpoint.revision

    @property
    def share(self) -> int:
        """How many items may be in flight now. Two batches for all leases bound the memory."""
        model = self._model
        even_share = 2 * model.slots // model.leases[self._priority]
        return max(1, min(MOST_ITEMS_PER_WORKER * len(model.workers), model.slots, even_share))

    async def run(
        self, item: WorkItem, on_vote: Callable[[str | None], None] = lambda language: None
    ) -> tuple[Outcome, ...]:
        """Send an item to the least busy worker.

        Windows do not depend on each other, so even one recording uses all the workers.
        """
        return await self._model.least_busy().run(item, self, on_vote)
