"""The parts of a working queue, put together, and the chores that keep it in order."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile

from dbos import error as dbos_errors
from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from asr_server.errors import DiskFull, JobsUnavailable
from asr_server.jobs import database
from asr_server.jobs.folder import Folder
from asr_server.jobs.intake import NO_ROOM, Intake
from asr_server.jobs.job import Job, Submission
from asr_server.jobs.outages import cause_of, is_disk_full, persistently
from asr_server.jobs.queue import Lane, Queue
from asr_server.jobs.replicas import Replicas
from asr_server.jobs.runner import Runner
from asr_server.jobs.store import Store
from asr_server.jobs.tallies import Tallies
from asr_server.jobs.threads import Given, Result, blocking, chore
from asr_server.jobs.transcripts import Transcripts
from asr_server.jobs.webhooks import Webhooks
from asr_server.pool.pool import Pool
from asr_server.settings import Settings

SLOTS_PER_LONG_JOB = 8
MOST_UPLOADS_AT_ONCE = 8  # being copied into data_dir, so that threads are left for other calls
MOST_WEBHOOKS_AT_ONCE = 16

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, pool: Pool, settings: Settings, tallies: Tallies, loop: asyncio.AbstractEventLoop
    ) -> None:
        """It blocks, and raises JobsUnavailable. Follow it with `start`, and in the end `close`."""
        self._pool, self._tallies = pool, tallies
        self._root = settings.data_folder / "jobs"
        self._submitting = asyncio.Semaphore(MOST_UPLOADS_AT_ONCE)
        self._chores: list[asyncio.Task[None]] = []
        try:
            with ExitStack() as opened:
                self._open(settings, loop, opened)
                self._opened = opened.pop_all()
        except Timeout:
            raise JobsUnavailable(
                "Another server keeps its jobs in this data_dir. Give this one its own, or give "
                "both a database_url."
            ) from None
        except OSError as error:
            raise JobsUnavailable(
                f"Jobs cannot be stored, because data_dir cannot be written: {cause_of(error)}. "
                "The server's operator can set it to a folder that can."
            ) from None
        except (SQLAlchemyError, dbos_errors.DBOSException, ValueError) as error:
            raise _unreachable(error) from None

    def start(self) -> None:
        self._chores = [
            asyncio.create_task(self._serve_lanes()),
            asyncio.create_task(self._repeat(1, self._runner.stop_unwanted)),
            asyncio.create_task(self._repeat(2, lambda: chore(self._replicas.beat))),
            asyncio.create_task(self._repeat(1, lambda: chore(self._watch))),
            asyncio.create_task(self._repeat(5, lambda: chore(self._sweep))),
        ]

    async def close(self) -> None:
        for task in self._chores:
            task.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await blocking(self._queue.close)
        with suppress(SQLAlchemyError):  # then the others notice the silence
            await blocking(self._replicas.leave)
        await blocking(self._opened.close)

    async def call(
        self, function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
    ) -> Result:
        """Run a blocking method for a caller, who must not wait out an outage."""
        try:
            return await blocking(function, *arguments, **keywords)
        except (SQLAlchemyError, OSError) as error:
            if is_disk_full(error):
                raise DiskFull(NO_ROOM) from None
            raise _unreachable(error) from None

    async def submit(self, submission: Submission) -> Job:
        async with self._submitting:
            return await self.call(self.intake.submit, submission)

    def folder(self, job: Job) -> Folder:
        return Folder(self._root, job.id)

    def cancel(self, job: Job) -> Job:
        """It blocks. A job that has ended stays as it is."""
        if cancelled := self.store.cancel(job):
            self._tallies.note_end(cancelled)
            self.folder(job).tidy(cancelled)
        return cancelled or self.store.owned(job.owner, job.id)

    def _open(self, settings: Settings, loop: asyncio.AbstractEventLoop, opened: ExitStack) -> None:
        if self._root.parts[0].startswith("~"):
            raise OSError(0, "its home folder is not known")
        self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not settings.database_url:
            opened.enter_context(FileLock(self._root.with_suffix(".lock"), 0, thread_local=False))
        engine, replica = database.create_engine(settings), secrets.token_hex(8)
        opened.callback(engine.dispose)
        database.migrate(engine, self._root)
        TemporaryFile(dir=self._root).close()  # a replica that cannot write must take no work
        self._queue = Queue(engine, replica, loop, self._handle)
        self.store = Store(engine, self._queue, settings.job_retention_hours or 168)
        self.intake = Intake(settings, self.store, self._root, replica)
        self.transcripts = Transcripts(self.store, self._root)
        self._runner = Runner(self._pool, self.store, self._root, replica, self._tallies.note_end)
        self._webhooks = Webhooks(settings, self.store)
        self._replicas = Replicas(engine, self.store, self._queue, replica)
        self._replicas.beat()
        opened.callback(self._queue.close)
        self._queue.launch()

    async def _handle(self, lane: Lane, job_id: str, tries: int) -> None:
        if lane == "webhooks":
            await self._webhooks.deliver(job_id, tries)
        else:
            await self._runner.run(job_id)

    async def _serve_lanes(self) -> None:
        await persistently(self._queue.serve, "webhooks", MOST_WEBHOOKS_AT_ONCE)
        while not (slots := self._pool.models[0].slots):
            await asyncio.sleep(0.2)
        await persistently(self._queue.serve, "short", slots)
        await persistently(self._queue.serve, "long", max(2, slots // SLOTS_PER_LONG_JOB))

    def _watch(self) -> None:
        try:
            self._replicas.recover_dead()
        except SQLAlchemyError:
            self._replicas.start_afresh()
            raise
        self._tallies.queued, self._tallies.oldest_queued_at = self.store.tally("queued")
        self._tallies.running = self.store.tally("running")[0]

    def _sweep(self) -> None:
        self.intake.sweep()
        self._queue.forget_finished()

    async def _repeat(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        is_failing = False
        while True:
            try:
                await work()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    log.warning("The stored jobs cannot be reached: %s.", cause_of(error))
                is_failing = True
            await asyncio.sleep(seconds)


def _unreachable(error: Exception) -> JobsUnavailable:
    """The cause may name hosts and paths, so it goes to the log alone."""
    log.warning("The stored jobs cannot be reached: %s.", cause_of(error))
    return JobsUnavailable(
        "The jobs' database or data_dir cannot be reached. Try again shortly. The server's log "
        "has the cause."
    )
