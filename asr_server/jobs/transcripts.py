"""Read and correct a completed job. Its original stays in a file, and its corrections are rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from asr_server.diarization.samples import sample_of
from asr_server.errors import Conflict, DamagedJob, InvalidOption
from asr_server.jobs import content
from asr_server.jobs.folder import Folder
from asr_server.jobs.index import NoIndex
from asr_server.jobs.job import UNFINISHED, Edit, Job
from asr_server.jobs.passages import Passage
from asr_server.jobs.store import Store
from asr_server.jobs.threads import Result, blocking
from asr_server.options import Options, Pairs
from asr_server.system import offload
from asr_server.transcript import AudioLimits
from asr_server.transcripts.formats.render import Rendering

STORED_BYTES_PER_CHARACTER = 30
# An edit's cost, in characters of rendering: for each segment's block, and each character's timing.
COST_OF_A_SEGMENT, COST_OF_A_CHARACTER, COST_OF_A_WORD = 500, 4, 6


class Transcripts:
    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root = store, root

    async def render(
        self, owner: str, job_id: str, layout: dict[str, Any], replacements: Pairs, original: bool
    ) -> tuple[int, Rendering]:
        """The revision, and the transcript as of that revision."""
        job = await self._completed(owner, job_id)
        async with offload.turn(await blocking(self._characters, job), blocking) as run:
            # Read before the rows, a revision is never newer than they are. An edit of it is safe.
            job = await self._completed(owner, job_id)
            rows = {} if original else await self._rows(job, run)
            work = partial(content.rendered, Folder(self._root, job), rows, layout, replacements)
            return 0 if original else job.revision, await self._unless_deleted(job, run, work)

    async def correct(self, owner: str, job_id: str, edit: Edit) -> tuple[int, bytes]:
        """The new revision, and the JSON of the segments that have changed."""
        job = await self._completed(owner, job_id)
        if edit.revision == job.revision:
            try:
                edited = await self._edited(job, edit)
            except InvalidOption:
                # Another edit may have come first, and renamed the speaker that this one names.
                if (await self._completed(owner, job_id)).revision == job.revision:
                    raise
            else:
                if await blocking(self._store.revise, job, edited.rows):
                    return job.revision + 1, edited.segments
        raise Conflict(
            f"The transcript has been corrected since revision {edit.revision}. Read it again, and "
            "make the edit on that.",
            "revision",
        )

    async def passages(self, job: Job) -> list[Passage]:
        return await self._read(job, content.passages_of)

    async def sample(self, owner: str, job_id: str, speaker: str, limits: AudioLimits) -> bytes:
        """A sample of the voice of one of the job's speakers."""
        job = await self._completed(owner, job_id)
        spans = await self._read(job, partial(content.spans_of, speaker=speaker))
        folder = Folder(self._root, job)
        asked = (await blocking(folder.request, with_references=False))[0].resolved()
        options = Options(audio_track=asked.audio_track, languages=asked.languages)
        with await blocking(folder.open_audio) as file:
            return await blocking(sample_of, file, options, limits, spans)

    async def _read(self, job: Job, read: Callable[[Folder, content.Rows], Result]) -> Result:
        async with offload.turn(await blocking(self._characters, job), blocking) as run:
            work = partial(read, Folder(self._root, job), await self._rows(job, run))
            return await self._unless_deleted(job, run, work)

    async def _edited(self, job: Job, edit: Edit) -> content.Edited:
        folder = Folder(self._root, job)
        cost = sum(
            COST_OF_A_SEGMENT + COST_OF_A_CHARACTER * len(s.text or "") for s in edit.segments
        )
        cost += sum(COST_OF_A_SEGMENT + COST_OF_A_WORD * len(each.words) for each in edit.put)
        is_local = not (edit.speakers or edit.steps or job.correction)
        if is_local and cost <= offload.MOST_CHARACTERS_IN_A_THREAD:
            numbers = [id for id in edit.ids if 0 <= id < 2**31]
            rows = await blocking(self._store.corrections, job, numbers)
            with suppress(NoIndex):
                return await blocking(content.edited_by_index, folder, rows, edit)
        async with offload.turn(cost + await blocking(self._characters, job), blocking) as run:
            work = partial(content.edited_whole, folder, await self._rows(job, run, True), edit)
            return await self._unless_deleted(job, run, work)

    async def _rows(self, job: Job, run: offload.Run, must_move: bool = False) -> content.Rows:
        """The job's corrections. Those in a file of version 1 are moved into the database."""
        if job.correction:
            folder = Folder(self._root, job)
            try:
                rows = await run(partial(content.filed_rows, folder))
            except DamagedJob:
                if (await self._completed(job.owner, job.id)).correction:
                    raise  # otherwise another request has just moved them
            else:
                with suppress(*() if must_move else (SQLAlchemyError,)):  # a full disk can be read
                    if await blocking(self._store.put_corrections, job, rows, correction=None):
                        await blocking(folder.remove_filed_corrections)
                return rows
        return await blocking(self._store.corrections, job)

    async def _unless_deleted(
        self, job: Job, run: offload.Run, work: Callable[[], Result]
    ) -> Result:
        try:
            return await run(work)
        except DamagedJob:
            await self._completed(job.owner, job.id)  # its files may have gone with it
            raise

    def _characters(self, job: Job) -> int:
        size = Folder(self._root, job).size_of_text() + self._store.size_of_corrections(job)
        return size // STORED_BYTES_PER_CHARACTER

    async def _completed(self, owner: str, job_id: str) -> Job:
        job = await blocking(self._store.owned, owner, job_id)
        if job.status in UNFINISHED:
            raise Conflict(f"The job is {job.status}. Ask again once its status is completed.")
        if job.status != "completed":
            cause = (
                job.error.message if job.error else "It was cancelled. Send the recording again."
            )
            raise Conflict(f"The job has no transcript. {cause}")
        return job
