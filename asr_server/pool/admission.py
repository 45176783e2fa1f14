"""A bound on the work that is let in. It is applied before any upload is read."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from asr_server.errors import EngineUnavailable, Overloaded
from asr_server.pool.pool import Pool
from asr_server.settings import Settings

Limit = Literal["max_requests", "max_low_priority_requests", "max_live_connections"]


class Admission:
    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._models = pool.models
        self._settings = settings
        low = settings.max_low_priority_requests or max(1, settings.max_requests * 3 // 4)
        self._limits: dict[Limit, int] = {
            "max_requests": settings.max_requests,
            "max_low_priority_requests": low,
            "max_live_connections": settings.max_live_connections,
        }
        self.draining = False
        self.active: Counter[Limit] = Counter()
        self.live_turns: set[object] = set()  # begun and not yet answered

    def require_open(self, needs_model: bool = True) -> None:
        if self.draining:
            raise EngineUnavailable("The server is shutting down. Send the request again.")
        if needs_model and not any(model.is_available for model in self._models):
            self._models[0].require_healthy()

    @contextmanager
    def admit(self, limit: Limit, needs_model: bool = True) -> Iterator[None]:
        if limit != "max_low_priority_requests":  # that request is in already
            self.require_open(needs_model)
        if self.active[limit] >= (most := self._limits[limit]):
            raise Overloaded(f"The server is full ({limit} is {most}). Try again shortly.")
        self.active[limit] += 1
        try:
            yield
        finally:
            self.active[limit] -= 1

    async def drain(self) -> None:
        """Let nothing more in, and wait for what is in flight, up to `shutdown_seconds`."""
        self.draining = True
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._settings.shutdown_seconds
        while clock() < deadline and (self.active["max_requests"] or self.live_turns):
            await asyncio.sleep(0.05)
