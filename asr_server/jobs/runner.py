"""Run one job, from its claim to its stored transcript."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from asr_server.errors import (
    AsrError,
    EngineUnavailable,
    HarmfulAudio,
    InvalidPrompt,
    ModelLoadError,
    TranscriptionFailed,
    UnknownModel,
)
from asr_server.jobs import content
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import Job, JobError, Status
from asr_server.jobs.journal import Journal
from asr_server.jobs.outages import cause_of, persistently
from asr_server.jobs.store import Store
from asr_server.jobs.threads import blocking
from asr_server.jobs.voices import Voices
from asr_server.options import Priority
from asr_server.system import offload
from asr_server.transcriber import Transcriber
from asr_server.transcript import Transcript, seconds

# The times that the whole server may die under a job that makes no progress. It is high, because a
# server that keeps being killed for another reason looks the same.
MOST_STARTS = 24
PAUSES = (1, 1, 2, 5, 10, 20, 40, 60, 120, 300)  # seconds, after a fault. The last one repeats
MOST_UNEXPLAINED_FAULTS = 3  # these may lie with the server or with the recording
PROGRESS_EVERY_SECONDS = 1

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        transcriber: Transcriber,
        store: Store,
        voices: Voices,
        root: Path,
        on_end: Callable[[Job], None],
    ) -> None:
        self._voices = voices
        self._transcriber, self._store, self._root, self._on_end = transcriber, store, root, on_end

    async def run(self, job: Job) -> None:
        """The job ends, or else goes back to the queue to wait out a fault of the server's."""
        folder = Folder(self._root, job)
        try:
            transcript = await self._transcribe(job, folder)
            async with offload.turn(transcript.characters, blocking) as run:
                written = await run(partial(content.prepared, folder, transcript))
            await persistently(folder.write_transcript, written)
        except Exception as error:
            await self._after_failure(job, error)
            return
        length = seconds(transcript.duration)
        facts = {"duration": length, "processed_seconds": length, "model": transcript.model}
        await persistently(self._end, job, "completed", warnings=transcript.warnings, **facts)

    def _end(self, job: Job, status: Status, **values: Any) -> None:
        """Record the job's end, in one blocking call that cancelling its task cannot cut short."""
        if ended := self._store.finish(job, status, **values):
            self._on_end(ended)
            with suppress(OSError):  # the sweep does it then
                Folder(self._root, ended).tidy()

    async def _after_failure(self, job: Job, error: Exception) -> None:
        is_outage = isinstance(error, EngineUnavailable | ModelLoadError | OSError)
        is_known = isinstance(error, AsrError | OSError)
        is_unexplained = isinstance(error, TranscriptionFailed | InvalidPrompt) or not is_known
        if not is_known:
            log.error("Job %s failed", job.id, exc_info=error)
        cause = _described(error)
        job.unexplained_faults += is_unexplained
        if is_outage or (is_unexplained and job.unexplained_faults < MOST_UNEXPLAINED_FAULTS):
            log.warning("Job %s will be tried again: %s.", job.id, cause_of(error))
            pause = PAUSES[min(job.faults, len(PAUSES) - 1)]
            await persistently(self._store.put_off, job, pause, cause.message)
        else:
            await persistently(self._end, job, "failed", error=cause.model_dump(), replica=None)

    async def _transcribe(self, job: Job, folder: Folder) -> Transcript:
        if job.fruitless_starts > MOST_STARTS:
            raise HarmfulAudio(
                f"The server ended {MOST_STARTS} times in a row on this recording, so it was given "
                "up. Retry the job, or convert the recording to WAV and send that."
            )
        options, layout = await blocking(folder.request)
        options = replace(layout.applied_to(options), priority=Priority.LOW)
        if options.timing == "none" and not layout.skips_alignment:
            options = replace(options, timing="segments")  # any format may be asked for later
        options = await persistently(self._voices.added_to, options, job.owner)
        clock, noted = asyncio.get_running_loop().time, 0.0

        async def note_progress(reached: float) -> None:
            nonlocal noted
            is_due = job.is_long and clock() >= noted + PROGRESS_EVERY_SECONDS
            if is_due and reached > job.processed_seconds:
                job.processed_seconds, noted = reached, clock()
                job.fruitless_starts = job.faults = job.unexplained_faults = 0
                await persistently(self._store.advance, job, reached)

        with await blocking(folder.open_audio) as file:
            try:
                return await self._transcriber.transcribe(
                    file, options, job.warnings, note_progress, partial(Journal, folder.work)
                )
            except UnknownModel:
                raise UnknownModel(
                    f"The model {options.model[:100]!r} is no longer served. Retry the job with "
                    f"another: POST /v1/audio/jobs/{job.id}/retry. model=whisper-1 is the default.",
                    "model",
                ) from None


def _described(error: Exception) -> JobError:
    if isinstance(error, AsrError):
        return JobError(message=str(error), code=error.code, param=error.param)
    if isinstance(error, OSError):
        return JobError(message=f"The server cannot use its storage: {error.strerror}.")
    return JobError(
        message="The server failed on this job. Its log has the details. Retry the job."
    )
