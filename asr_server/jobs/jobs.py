"""Open the jobs' storage when it is needed. A server that cannot still does all else."""

import asyncio
import logging
import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from asr_server.errors import AsrError, JobsUnavailable
from asr_server.jobs.tallies import Tallies
from asr_server.jobs.threads import blocking
from asr_server.keyring import Keyring
from asr_server.options import Options
from asr_server.pool.pool import Pool
from asr_server.settings import Settings

if TYPE_CHECKING:
    from asr_server.jobs.service import Service

RETRY_SECONDS = 3

log = logging.getLogger(__name__)


class Jobs:
    """A server's way to its jobs. With a `refusal`, it has none, and gives that as the reason."""

    def __init__(self, pool: Pool, settings: Settings, refusal: str | None = None) -> None:
        self._pool, self._settings, self._refusal = pool, settings, refusal
        self._opening: asyncio.Task[Service] | None = None
        self._resuming: asyncio.Task[None] | None = None
        self.keyring, self.tallies = Keyring(settings), Tallies()

    def resume(self) -> None:
        """Take up the stored jobs, if there may be any."""
        if self._is_used:
            self._resuming = asyncio.create_task(self._keep_trying())

    async def with_voices(self, options: Options, owner: str) -> tuple[Options, list[str]]:
        """The options with the owner's remembered voices, or else a warning."""
        if not (options.by_voice and self._is_used):
            return options, []
        try:
            service = await self.service()
            return await service.call(service.voices.added_to, options, owner), []
        except AsrError as error:
            return options, [f"No remembered voices could be used. {error}"]

    @property
    def _is_used(self) -> bool:
        is_there = self._settings.database_url or os.path.exists(
            self._settings.data_folder / "jobs"
        )
        return bool(is_there) and not self._refusal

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
        """Stop taking jobs, and put the running ones back in the queue."""
        self._refusal = "The server is shutting down. Send the request again."
        opening, self._opening = self._opening, None
        if self._resuming:
            self._resuming.cancel()
        if opening:
            with suppress(JobsUnavailable):
                await (await opening).close()

    async def _keep_trying(self) -> None:
        warn_once = cache(log.warning)
        await AsyncRetrying(
            retry=retry_if_exception_type(AsrError),
            wait=wait_fixed(RETRY_SECONDS),
            after=lambda state: warn_once("%s", str(state.outcome and state.outcome.exception())),
        )(self.service)

    async def _open(self) -> "Service":
        def opened() -> "Service":
            from asr_server.jobs.service import Service  # SQLAlchemy takes time and memory

            return Service(self._pool, self._settings, self.keyring, self.tallies)

        service = await blocking(opened)
        service.start()
        return service
