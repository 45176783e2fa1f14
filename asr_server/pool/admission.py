"""A bound on the work that is let in. It is applied before any upload is read."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Literal

from asr_server.errors import EngineUnavailable, Overloaded
from asr_server.pool.pool import Pool
from asr_server.settings import Settings

Limit = Literal["max_requests", "max_live_connections"]


class Admission:
    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._models = pool.models
        self._settings = settings
        self.draining = False
        self.active: Counter[Limit] = Counter()
        self.live_turns: set[object] = set()  # begun and not yet answered

    def require_open(self) -> None:
        if self.draining:
            raise EngineUnavailable("The server is shutting down. Send the request again.")
        if not any(model.healthy for model in self._models):
            self._models[0].require_healthy()

    @contextmanager
    def admit(self, limit: Limit) -> Iterator[None]:
        self.require_open()
        if self.active[limit] >= (most := getattr(self._settings, limit)):
            raise Overloaded(f"The server is full ({limit} is {most}). Try again shortly.")
        self.active[limit] += 1
        try:
            yield
        finally:
            self.active[limit] -= 1

    async def admit_request(self) -> AsyncIterator[None]:
        with self.admit("max_requests"):
            yield

    async def drain(self) -> None:
        """Let nothing more in, and wait for what is in flight, up to `shutdown_seconds`."""
        self.draining = True
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._settings.shutdown_seconds
        while clock() < deadline and (self.active["max_requests"] or self.live_turns):
            await asyncio.sleep(0.05)
