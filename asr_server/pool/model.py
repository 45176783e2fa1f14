"""A model as the pipeline sees it, and the leases on it."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from typing import Protocol

from asr_server.diarization.lazy_model import LazySpeakerModel
from asr_server.messages import Load, Outcome, WorkItem
from asr_server.models import registry
from asr_server.models.base import Capabilities
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.options import Priority
from asr_server.pool.client import WorkerClient
from asr_server.pool.process import turns_folder
from asr_server.settings import Settings
from asr_server.system.gpu import Card

MOST_ITEMS_PER_WORKER = 64  # of one recording, in flight
# Of those, on a CPU, the ones that are not yet encoded. With more, a long file would be read in a
# burst that takes a core from the model, whoever's turn it is there.
ITEMS_AHEAD_OF_A_CPU = 4
SLOTS_PER_PARTIAL = 16  # partial results come twice a second, so a few of them fill the model
CROWDED_SECONDS = 2


class Model(ABC):
    """What a name in a request leads to: one checkpoint, or `auto`."""

    name: str
    revision: str
    earlier_revision: str | None = None

    def __init__(self, settings: Settings) -> None:
        self.limits = settings.audio_limits
        self.speaker_model = LazySpeakerModel(settings.speaker_model)
        self._crowded_until = 0.0
        self.leases: Counter[Priority] = Counter()  # that are held now
        # Totals since the start, for the metrics.
        self.audio_seconds = self.reading_seconds = 0.0
        self.penalties_overridden = 0

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    def lease(self, priority: Priority) -> AbstractAsyncContextManager["Lease"]:
        """The only way to send work to the model. It waits for a load, and not for a restart."""

    @abstractmethod
    async def run(
        self, item: WorkItem, owner: object, on_vote: Callable[[str | None], None]
    ) -> tuple[Outcome, ...]:
        """For a lease to call, with itself as the `owner`."""

    @abstractmethod
    async def wait_until_available(self) -> None:
        """Through the first start or a restart."""

    @abstractmethod
    def require_healthy(self) -> None: ...

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @property
    @abstractmethod
    def created(self) -> int:
        """A Unix time."""

    @property
    @abstractmethod
    def healthy(self) -> bool: ...

    @property
    @abstractmethod
    def slots(self) -> int: ...

    @property
    def most_items(self) -> int:
        """Of one recording, in flight."""
        return MOST_ITEMS_PER_WORKER

    @property
    @abstractmethod
    def is_on_cpu(self) -> bool: ...

    def revision_of(self, name: str) -> str:
        """The revision of the checkpoint that a segment names as its writer."""
        return self.revision

    @property
    def is_crowded(self) -> bool:
        """Whether live turns have of late had to share a CPU."""
        return time.monotonic() < self._crowded_until

    def has_time_for_partial(self) -> bool:
        """Whether a partial result may be decoded now.

        Partial results for live turns give way to finished turns.
        """
        if not self.healthy or self.leases[Priority.LIVE] or self.is_crowded:
            return False
        return self.leases[Priority.PARTIAL] < max(1, self.slots // SLOTS_PER_PARTIAL)

    @contextmanager
    def _leased(self, priority: Priority) -> Iterator["Lease"]:
        if priority is Priority.LIVE and self.leases[priority] and self.is_on_cpu:
            self._crowded_until = time.monotonic() + CROWDED_SECONDS
        self.leases[priority] += 1
        try:
            yield Lease(self, priority)
        finally:
            self.leases[priority] -= 1


class ServedModel(Model):
    """One checkpoint, with a worker on each of its GPUs, or else just one worker."""

    def __init__(self, checkpoint: Checkpoint, settings: Settings, name: str = "") -> None:
        """Reads only the checkpoint's config. `name` is how the settings spell the model."""
        super().__init__(settings)
        self.checkpoint, self.name = checkpoint, checkpoint.name
        self.revision, self.earlier_revision = checkpoint.revision, checkpoint.earlier_revision
        self._capabilities = registry.capabilities(checkpoint)
        self._created = int(checkpoint.weight_files()[0].stat().st_mtime)
        cards: list[Card | None] = [*settings.cards_for(name, checkpoint.name)]
        load = Load(
            registry.family_of(checkpoint).__name__,
            checkpoint,
            settings,
            turns=turns_folder(settings),
        )
        self.workers = [WorkerClient(replace(load, card=card)) for card in cards or [None]]
        # Where models are loaded on demand, a `Residency` sets these two.
        self.is_resting = False  # unloaded, or being loaded for a caller
        self.keep_loaded: Callable[[ServedModel], AbstractAsyncContextManager[object]] = nullcontext

    async def start(self, in_advance: bool = False) -> None:
        """Start the workers. One that starts `in_advance` takes the time to be at its fastest.

        Always follow with `close`, also after a failure. It can then be started again.
        """
        first, *others = self.workers
        await first.start(in_advance)  # it fills the caches of merged weights and compiled kernels
        starting = [asyncio.create_task(worker.start(in_advance)) for worker in others]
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
        self.require_healthy()
        async with self.keep_loaded(self):
            with self._leased(priority) as lease:
                yield lease

    async def run(
        self, item: WorkItem, owner: object, on_vote: Callable[[str | None], None]
    ) -> tuple[Outcome, ...]:
        """Windows do not depend on each other, so even one recording uses all the workers."""
        return await self.least_busy().run(item, owner, on_vote)

    def least_busy(self) -> WorkerClient:
        return min(self.workers, key=lambda worker: (not worker.healthy, worker.waiting_seconds()))

    async def wait_until_available(self) -> None:
        if not self.is_resting:
            await self.least_busy().wait_until_healthy()

    def require_healthy(self) -> None:
        if not self.is_resting:
            self.least_busy().require_healthy()

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    @property
    def created(self) -> int:
        return self._created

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
    def most_items(self) -> int:
        return MOST_ITEMS_PER_WORKER * len(self.workers)

    @property
    def is_on_cpu(self) -> bool:
        return not any(w.ready.device == "cuda" for w in self.workers if hasattr(w, "ready"))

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

    @property
    def ahead(self) -> int: ...

    async def run(
        self, item: WorkItem, on_vote: Callable[[str | None], None]
    ) -> tuple[Outcome, ...]: ...


class Lease:
    """The use of a model by one recording, or by one piece of a live turn."""

    def __init__(self, model: Model, priority: Priority) -> None:
        self._model, self._priority = model, priority

    @property
    def revision(self) -> str:
        return self._model.revision

    @property
    def share(self) -> int:
        """How many items may be in flight now. Two batches for all leases bound the memory."""
        model = self._model
        even_share = 2 * model.slots // model.leases[self._priority]
        return max(1, min(model.most_items, model.slots, even_share))

    @property
    def ahead(self) -> int:
        """How many of those may still wait for the encoder."""
        return ITEMS_AHEAD_OF_A_CPU if self._model.is_on_cpu else self._model.most_items

    async def run(
        self, item: WorkItem, on_vote: Callable[[str | None], None] = lambda language: None
    ) -> tuple[Outcome, ...]:
        return await self._model.run(item, self, on_vote)
