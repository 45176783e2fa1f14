"""Open the jobs' storage when it is needed. A server that cannot still does all else."""

import asyncio
import logging
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from asr_server.errors import AsrError, JobsUnavailable
from asr_server.jobs.tallies import Tallies
from asr_server.jobs.threads import blocking
from asr_server.keyring import Keyring
from asr_server.pool.pool import Pool
from asr_server.settings import Settings

if TYPE_CHECKING:
    from asr_server.jobs.service import Service

RETRY_SECONDS = 3

log = logging.getLogger(__name__)


class Jobs:
    def __init__(self, pool: Pool, settings: Settings, refusal: str | None = None) -> None:
        """With a `refusal`, this server has no jobs, and gives that as the reason."""
        self._pool, self._settings, self._refusal = pool, settings, refusal
        self._opening: asyncio.Task[Service] | None = None
        self._resuming: asyncio.Task[None] | None = None
        self.keyring, self.tallies = Keyring(settings), Tallies()

    def resume(self) -> None:
        """Take up the stored jobs, if there may be any."""
        settings = self._settings
        is_used = settings.database_url or os.path.exists(settings.data_folder / "jobs")
        if is_used and not self._refusal:
            self._resuming = asyncio.create_task(self._keep_trying())

    async def service(self) -> "Service":
        if self._refusal:
            raise JobsUnavailable(self._refusal)
        if not self._opening or (self._opening.done() and self._opening.exception()):
            self._opening = asyncio.create_task(self._open())
        service = await asyncio.shield(self._opening)
        with service.reaching():
            await service.follow_keys()
        return service

    async def close(self) -> None:
        """The jobs that are running go back to the queue."""
        self._refusal = "The server is shutting down. Send the request again."
        opening, self._opening = self._opening, None
        if self._resuming:
            self._resuming.cancel()
        if opening:
            with suppress(JobsUnavailable):
                await (await opening).close()

    async def _keep_trying(self) -> None:
        said = ""
        while True:
            try:
                await self.service()
                return
            except AsrError as error:
                if str(error) != said:
                    log.warning("%s", said := str(error))
            await asyncio.sleep(RETRY_SECONDS)

    async def _open(self) -> "Service":
        def opened() -> "Service":
            from asr_server.jobs.service import Service  # SQLAlchemy takes time and memory

            return Service(self._pool, self._settings, self.keyring, self.tallies)

        service = await blocking(opened)
        service.start()
        return service
