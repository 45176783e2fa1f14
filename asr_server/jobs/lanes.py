"""Take queued jobs from the database, as many as this replica has room for."""

import asyncio
import secrets

from asr_server.jobs.job import Job
from asr_server.jobs.runner import Runner
from asr_server.jobs.store import Store
from asr_server.jobs.threads import chore
from asr_server.pool.pool import Pool

SLOTS_PER_LONG_JOB = 8
# A job under which the whole server has died this often, with no progress since, is a suspect.
# Suspects run one at a time, so that only the cause goes on to the runner's limit.
SUSPECT_STARTS = 2


class Lanes:
    """Long recordings have their own, so they neither hold up short ones nor go to one replica."""

    def __init__(self, pool: Pool, store: Store, runner: Runner, replica: str) -> None:
        self._pool, self._store, self._runner, self._replica = pool, store, runner, replica
        self._working: dict[asyncio.Task[None], Job] = {}
        self.changed = asyncio.Event()  # there may be a job to take, or room for one

    async def step(self) -> None:
        """Start as many jobs as there is room for. Only one call may run at a time."""
        await self._agree_with_database()
        for is_long in (False, True):
            while self._room(is_long) > 0 and (job := await self._claim(is_long)):
                self._working[task := asyncio.create_task(self._runner.run(job))] = job
                task.add_done_callback(self._note_end)

    async def close(self) -> None:
        for task in self._working:
            task.cancel()
        await asyncio.gather(*self._working, return_exceptions=True)

    def _room(self, is_long: bool) -> int:
        """How many more jobs this lane may start. None may while the default model is away.

        A job for another model that is away waits in the queue, and holds up no other.
        """
        default = self._pool.models[0]
        if not default.is_available:
            return 0
        slots = default.slots
        most = max(2, slots // SLOTS_PER_LONG_JOB) if is_long else slots
        return most - sum(job.is_long == is_long for job in self._working.values())

    async def _claim(self, is_long: bool) -> Job | None:
        has_suspect = any(job.fruitless_starts > SUSPECT_STARTS for job in self._working.values())
        most_starts = SUSPECT_STARTS - 1 if has_suspect else None
        attempt = secrets.token_hex(8)
        return await chore(self._store.claim, is_long, self._replica, attempt, most_starts)

    async def _agree_with_database(self) -> None:
        """Stop work on jobs that are no longer ours, and give back any whose claim we missed."""
        ours = {job.attempt: job for job in await chore(self._store.running_on, self._replica)}
        for task, job in self._working.items():
            if not ours.pop(job.attempt, None) and not task.cancelling():
                task.cancel()
        for job in ours.values():
            await chore(self._store.put_off, job, 0, None)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        del self._working[task]
        self.changed.set()
