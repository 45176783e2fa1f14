"""The parts of a working queue, put together, and the chores that keep it in order."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

from sqlalchemy.exc import SQLAlchemyError

from asr_server.jobs import owners, storage
from asr_server.jobs.eraser import Eraser
from asr_server.jobs.folder import Folder
from asr_server.jobs.intake import Intake
from asr_server.jobs.job import Job, Order, Submission
from asr_server.jobs.lanes import Lanes
from asr_server.jobs.library import Library
from asr_server.jobs.outages import cause_of
from asr_server.jobs.playback import Conversions
from asr_server.jobs.receivers import Receivers
from asr_server.jobs.replicas import Replicas
from asr_server.jobs.runner import Runner
from asr_server.jobs.tallies import Tallies
from asr_server.jobs.threads import Given, Result, blocking, chore, wait_for_threads
from asr_server.jobs.transcripts import Transcripts
from asr_server.jobs.voices import Voices
from asr_server.jobs.webhooks import Webhooks
from asr_server.keyring import Caller, Keyring
from asr_server.pool.pool import Pool
from asr_server.settings import Settings
from asr_server.transcriber import Transcriber

MOST_UPLOADS_AT_ONCE = 8  # being copied into data_dir, so that threads are left for other calls
CLOSING_SECONDS = 5  # for calls that are under way. After that, the replica leaves all the same

log = logging.getLogger(__name__)


class Service:
    reaching = staticmethod(storage.reaching)

    def __init__(self, pool: Pool, settings: Settings, keyring: Keyring, tallies: Tallies) -> None:
        """Open the storage.

        It blocks, and raises JobsUnavailable. Follow it with `start`, and in the end `close`.
        """
        self._keyring, self._tallies, self._replica = keyring, tallies, secrets.token_hex(8)
        self._root = root = settings.data_folder / "jobs"
        self._opened = ExitStack()
        self.store = store = self._opened.enter_context(storage.opened(settings, to_serve=True))
        self.eraser, self.transcripts = Eraser(store, root), Transcripts(store, root)
        self.library, self.voices = Library(store, self.transcripts), Voices(store.engine)
        self.conversions = Conversions(self.folder, settings.audio_limits)
        self._receivers = Receivers(settings, keyring)
        self.intake = Intake(settings, store, self.eraser, self._receivers, self._replica)
        runner = Runner(Transcriber(pool), store, self.voices, root, tallies.note_end)
        self._lanes = Lanes(pool, store, runner, self._replica)
        self._webhooks = Webhooks(self._receivers, store)
        self._replicas = Replicas(store, self._replica)
        self._followed: frozenset[Caller] | None = None
        self._following = asyncio.Lock()
        self._submitting = asyncio.Semaphore(MOST_UPLOADS_AT_ONCE)
        self._chores: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._chores = [
            asyncio.create_task(self._repeat(1, self._take_jobs, self._lanes.changed)),
            asyncio.create_task(self._repeat(1, self._webhooks.step, self._webhooks.changed)),
            asyncio.create_task(self._repeat(2, lambda: chore(self._replicas.beat))),
            asyncio.create_task(self._repeat(1, lambda: chore(self._watch))),
            asyncio.create_task(self._repeat(5, lambda: chore(self._sweep))),
            asyncio.create_task(self._repeat(5, self.follow_keys)),
            asyncio.create_task(self._repeat(5, self.library.step)),
            asyncio.create_task(self._repeat(5, self.conversions.sweep)),
        ]

    async def close(self) -> None:
        for task in self._chores:
            task.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.gather(self._lanes.close(), self._webhooks.close())
        await wait_for_threads(CLOSING_SECONDS)  # a claim after `leave` would hold its job
        with suppress(SQLAlchemyError):  # then the others notice the silence
            await blocking(self._replicas.leave)
        await blocking(self._opened.close)

    async def call(
        self, function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
    ) -> Result:
        """Run a blocking method for a caller."""
        with self.reaching():
            return await blocking(function, *arguments, **keywords)

    async def submit(self, submission: Submission) -> Job:
        async with self._submitting:
            job = await self.call(self.intake.submit, submission)
        self._lanes.changed.set()
        if submission.caller not in self._keyring.callers():  # the keys changed during the upload
            async with self._following:
                self._followed = None
            with self.reaching():
                await self.follow_keys()
        return job

    async def retry(self, job: Job, order: Order) -> Job:
        job = await self.call(self.intake.retry, job, order)
        self._lanes.changed.set()
        return job

    async def cancel(self, job: Job) -> Job:
        """Cancel the job, and erase its audio. A job that has ended stays as it is."""
        if cancelled := await self.call(self.eraser.cancel, job, self._replica):
            self._tallies.note_end(cancelled)
            self._lanes.changed.set()
        return cancelled or await self.call(self.store.owned, job.owner, job.id)

    async def erase(self, job: Job) -> None:
        self.conversions.drop(job.id)
        await self.call(self.eraser.erase, job)

    def erase_voice(self, owner: str, id: str) -> None:
        self.eraser.erase_with(lambda: self.voices.delete(owner, id))

    def folder(self, job: Job) -> Folder:
        return Folder(self._root, job)

    async def follow_keys(self) -> None:
        """Give the jobs the owners that the present keys call for.

        Once the keys have changed, no job may be looked up by its owner before this returns.
        """
        if self._keyring.callers() == self._followed:
            return
        async with self._following:
            if (callers := self._keyring.callers()) != self._followed:
                await blocking(self._follow, callers)
                self._followed = callers

    def _follow(self, callers: frozenset[Caller]) -> None:
        self.eraser.reserve.with_room(lambda: owners.follow_keys(self.store, callers))
        present = {caller.owner for caller in callers}
        for owner, count in owners.counts(self.store).items():
            if owner not in present:
                log.warning(
                    "Jobs with no owner: %d, of %r, which is none of this server's keys. "
                    "`asr-server jobs` lists them, and hands them over or erases them.",
                    count,
                    owners.label(owner),
                )
        if self._receivers.has_unusable_secret:
            log.warning(
                "A webhook_secret with no name is not used, because several callers would share it "
                "and could forge each other's events. Write it as NAME: SECRET."
            )

    async def _take_jobs(self) -> None:
        self._webhooks.changed.set()  # a job may just have ended
        await self._lanes.step()

    def _watch(self) -> None:
        try:
            self._replicas.recover_dead()
        except SQLAlchemyError:
            self._replicas.start_afresh()
            raise
        self._tallies.queued, self._tallies.oldest_queued_at = self.store.tally("queued")
        self._tallies.running = self.store.tally("running")[0]

    def _sweep(self) -> None:
        self.eraser.sweep()
        self.intake.sweep()
        self.voices.forget_deleted()
        owners.attach_keys(self.store, self._followed or ())

    async def _repeat(
        self, seconds: float, work: Callable[[], Awaitable[None]], wake: asyncio.Event | None = None
    ) -> None:
        """Do the work every so many seconds, and whenever `wake` is set."""
        is_failing, wake = False, wake or asyncio.Event()
        while True:
            wake.clear()
            try:
                await work()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    log.warning("The stored jobs cannot be reached: %s.", cause_of(error))
                is_failing = True
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await wake.wait()
