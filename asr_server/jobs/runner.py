"""Run one job, from the queue to its stored transcript."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from asr_server.errors import AsrError, EngineUnavailable, ModelLoadError, TranscriptionFailed
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import UNFINISHED, Job, JobError
from asr_server.jobs.journal import Journal
from asr_server.jobs.outages import cause_of, persistently
from asr_server.jobs.store import Store
from asr_server.jobs.threads import blocking, chore
from asr_server.pipeline import recording
from asr_server.pool.model import ServedModel
from asr_server.pool.pool import Pool
from asr_server.transcript import Options, Priority, Transcript, merged, seconds

# Counts of the times that the whole server died under a job that had made no progress since.
# Suspects run one at a time, so that only the cause goes on to the limit. That is high, because a
# server that keeps being killed for another reason looks the same.
SUSPECT_STARTS, MOST_STARTS = 2, 24
OUTAGE_PAUSES = (1, 1, 2, 5, 10, 20, 40, 60, 60, 120)  # seconds, for the model or the storage
PROGRESS_EVERY_SECONDS = 1

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, pool: Pool, store: Store, root: Path, replica: str, on_end: Callable[[Job], None]
    ) -> None:
        self._pool, self._store, self._root, self._replica = pool, store, root, replica
        self._on_end = on_end
        self._suspects = asyncio.Lock()
        self._working: dict[asyncio.Task[None], Job] = {}

    async def run(self, job_id: str) -> None:
        """Does nothing but tidy up, unless the job is queued."""
        await self._wait_for_a_model()
        job = await persistently(self._store.find, job_id)
        async with AsyncExitStack() as as_suspect:
            if job and job.status == "queued" and job.fruitless_starts >= SUSPECT_STARTS:
                await as_suspect.enter_async_context(self._suspects)
            attempt = secrets.token_hex(8)
            if job := await persistently(self._store.start, job_id, self._replica, attempt):
                self._working[work := asyncio.create_task(self._work(job, as_suspect))] = job
                try:
                    await asyncio.gather(work, return_exceptions=True)
                finally:
                    del self._working[work]
        if (job := await persistently(self._store.find, job_id)) and job.status not in UNFINISHED:
            with suppress(OSError):  # what is left goes when the job expires
                await blocking(Folder(self._root, job_id).tidy, job)

    async def stop_unwanted(self) -> None:
        """End the work on jobs that were cancelled or deleted, or given to another replica."""
        if working := dict(self._working):
            ids = [job.id for job in working.values()]
            wanted = await chore(self._store.running_attempts, ids)
            for task in (task for task, job in working.items() if job.attempt not in wanted):
                task.cancel()

    async def _wait_for_a_model(self) -> None:
        while not all(model.is_available for model in self._pool.models):
            await asyncio.sleep(0.2)

    async def _work(self, job: Job, as_suspect: AsyncExitStack) -> None:
        folder = Folder(self._root, job.id)
        try:
            transcript = await self._transcribe(job, folder, as_suspect)
            assert job.attempt
            await persistently(folder.write_transcript, job.attempt, transcript)
        except Exception as error:
            cause = _described(error)
            if not isinstance(error, AsrError | FileNotFoundError):
                log.exception("Job %s failed", job.id)
            end = partial(self._store.finish, job, "failed", error=cause.model_dump())
        else:
            length = seconds(transcript.duration)
            facts = {"duration": length, "processed_seconds": length, "model": transcript.model}
            end = partial(
                self._store.finish, job, "completed", warnings=transcript.warnings, **facts
            )

        def conclude() -> None:  # in one call, which cancelling this task cannot cut short
            if ended := end():
                self._on_end(ended)

        await persistently(conclude)

    async def _transcribe(self, job: Job, folder: Folder, as_suspect: AsyncExitStack) -> Transcript:
        if job.fruitless_starts > MOST_STARTS:
            raise TranscriptionFailed(
                f"The server ended {MOST_STARTS} times in a row on this recording, so it was given "
                "up. Convert it to WAV, and send it again."
            )
        for pause in OUTAGE_PAUSES:
            try:
                return await self._stream(job, folder, as_suspect)
            except (EngineUnavailable, ModelLoadError, OSError) as error:
                if isinstance(error, FileNotFoundError):
                    raise
                log.warning("Job %s will be tried again: %s.", job.id, cause_of(error))
            await asyncio.sleep(pause)
            await self._wait_for_a_model()
        return await self._stream(job, folder, as_suspect)

    def _resolve(self, job: Job, folder: Folder) -> tuple[ServedModel, Options]:
        request = folder.request()
        model, options = self._pool.resolve(request, job.task == "translate")
        if options.timing == "none" and request.timestamp_granularities != ["window"]:
            options = replace(options, timing="segments")  # any format may be asked for later
        return model, replace(options, priority=Priority.LOW)

    async def _stream(self, job: Job, folder: Folder, as_suspect: AsyncExitStack) -> Transcript:
        model, options = await blocking(self._resolve, job, folder)
        journal = partial(Journal, folder.work, model.checkpoint.revision)
        parts, clock, noted = [], asyncio.get_running_loop().time, 0.0
        with await blocking(lambda: folder.audio.open("rb")) as file:
            stream = recording.stream(model, file, options, job.warnings, through=journal)
            async with aclosing(stream):
                async for part in stream:
                    parts.append(part)
                    is_due = job.is_long and clock() >= noted + PROGRESS_EVERY_SECONDS
                    if is_due and seconds(part.reached) > job.processed_seconds:
                        job.processed_seconds, noted = seconds(part.reached), clock()
                        await persistently(self._store.advance, job, job.processed_seconds)
                        await as_suspect.aclose()
        return merged(parts)


def _described(error: Exception) -> JobError:
    if isinstance(error, AsrError):
        return JobError(message=str(error), code=error.code, param=error.param)
    if isinstance(error, FileNotFoundError):
        return JobError(message="The job's files are gone from data_dir. Send it again.")
    return JobError(message="The server failed on this job. Its log has the details.")
