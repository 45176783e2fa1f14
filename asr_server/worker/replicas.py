"""One model's workers: one on each of its GPUs, and otherwise just one."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence

from asr_server.transcript import Priority
from asr_server.worker.client import WorkerClient
from asr_server.worker.messages import Job, Load, Outcome


class Replicas:
    """Windows do not depend on each other, so even one recording is spread over all of them."""

    def __init__(self, loads: Sequence[Load]) -> None:
        self.workers = [WorkerClient(load) for load in loads]

    async def start(self) -> None:
        """Always follow with `close`, also after a failure."""
        first, *others = self.workers
        await first.start()  # it fills the caches of merged weights and compiled kernels
        starting = [asyncio.create_task(worker.start()) for worker in others]
        try:
            await asyncio.gather(*starting)
        finally:
            for task in starting:
                task.cancel()

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self.workers))

    async def watch(self) -> None:
        """Raises ModelLoadError once any worker cannot be replaced."""
        await asyncio.gather(*(worker.watch() for worker in self.workers))

    async def run(
        self, job: Job, owner: object, on_vote: Callable[[str | None], None] = lambda code: None
    ) -> Outcome:
        return await self._least_busy().run(job, owner, on_vote)

    async def wait_until_healthy(self) -> None:
        await self._least_busy().wait_until_healthy()

    def require_healthy(self) -> None:
        self._least_busy().require_healthy()

    @property
    def healthy(self) -> bool:
        return any(worker.healthy for worker in self.workers)

    @property
    def slots(self) -> int:
        return sum(worker.ready.slots for worker in self.workers if hasattr(worker, "ready"))

    @property
    def counts(self) -> Counter[str]:
        return sum((worker.counts for worker in self.workers), Counter())

    @property
    def stage_seconds(self) -> Counter[str]:
        return sum((worker.stage_seconds for worker in self.workers), Counter())

    def waiting(self, priority: Priority | None = None) -> int:
        return sum(worker.waiting(priority) for worker in self.workers)

    def _least_busy(self) -> WorkerClient:
        return min(self.workers, key=lambda worker: (not worker.healthy, worker.waiting_seconds()))
