"""Keep the search index in step with the jobs, away from the path of any edit."""

import asyncio
import time
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from asr_server.errors import AsrError, Conflict, DamagedJob, UnknownJob
from asr_server.jobs import passages
from asr_server.jobs.job import Hit, Job, Status
from asr_server.jobs.search import Search
from asr_server.jobs.store import JOBS, Store
from asr_server.jobs.threads import blocking, chore
from asr_server.jobs.transcripts import Transcripts

RESTING_SECONDS = 20  # since a job's last change, so that typing does not index it again and again
AT_ONCE = 50
CATCH_UP_SECONDS = 10  # that a search waits for its owner's latest changes


class Library:
    def __init__(self, store: Store, transcripts: Transcripts) -> None:
        self._search, self._transcripts = Search(store), transcripts

    async def step(self) -> None:
        """Index what has come to rest. After an upgrade, that is every job."""
        is_resting = JOBS.c.touched_at < time.time() - RESTING_SECONDS
        unread: list[str] = []  # until the next step

        def stale() -> list[Job]:
            return self._search.stale(is_resting, JOBS.c.id.not_in(unread), limit=AT_ONCE)

        while len(unread) < AT_ONCE and (jobs := await chore(stale)):
            unread.extend([job.id for job in jobs if not await self._index(job)])

    async def find(
        self, owner: str, query: str, status: Status | None, after: str | None, up: bool, limit: int
    ) -> list[tuple[Job, list[Hit]]]:
        # What is not indexed in time, or on a full disk, is found later.
        with suppress(TimeoutError, SQLAlchemyError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                for job in await blocking(self._search.stale, JOBS.c.owner == owner, limit=1000):
                    await self._index(job)
        return await blocking(self._search.page, owner, query, status, after, up, limit)

    async def _index(self, job: Job) -> bool:
        """False if its transcript cannot be read just now."""
        found = [passages.of_name(job.filename)]
        try:
            found += await self._transcripts.passages(job) if job.status == "completed" else []
        except (DamagedJob, UnknownJob, Conflict):
            pass  # its name can still be found
        except (AsrError, OSError):
            return False
        await blocking(self._search.put, job, found)
        return True
