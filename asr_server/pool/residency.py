"""Which models are in memory: load on demand, and unload the idle and the least recently used."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from asr_server.errors import EngineUnavailable, ModelLoadError
from asr_server.pool.model import ServedModel
from asr_server.settings import Settings
from asr_server.system import memory

CHECK_EVERY_SECONDS = 0.5
_CLOSED = "The server is shutting down. Send the request again."

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Claim:
    model: ServedModel
    granted: asyncio.Future[None] = field(default_factory=asyncio.Future)


class Residency:
    """Decides which models are loaded.

    Only `run` loads and unloads, one model at a time. A caller who hangs up cannot stop that.
    """

    def __init__(self, models: list[ServedModel], settings: Settings) -> None:
        """The caller starts the first models, and then `run`. Claims on the others wait."""
        self._most = settings.max_loaded_models or math.inf
        self._idle_seconds = settings.idle_unload_seconds
        # The loaded models, and when each was last used.
        self._loaded = dict.fromkeys(models[: settings.max_loaded_models], time.monotonic())
        self._claims: list[_Claim] = []  # waiting or granted, in the order of their arrival
        self._changed = asyncio.Event()
        self._rivals: dict[ServedModel, ServedModel] = {}  # never loaded at the same time
        self._uncounted: set[ServedModel] = set()
        self._is_closed = False
        for model in models:
            self.add(model)

    def add(
        self, model: ServedModel, takes_turns_with: ServedModel | None = None, counts: bool = True
    ) -> None:
        """Only a model that `counts` is held to max_loaded_models."""
        self._uncounted |= set() if counts else {model}
        if takes_turns_with:
            self._rivals |= {model: takes_turns_with, takes_turns_with: model}
        model.keep_loaded, model.is_resting = self._claimed, model not in self._loaded

    async def run(self) -> None:
        self._loaded = dict.fromkeys(self._loaded, time.monotonic())  # starting was not idling
        try:
            while True:
                await self._step()
        finally:
            self.close()

    def close(self) -> None:
        """Refuse the callers who wait, and all who come later."""
        self._is_closed = True
        self._refuse(self._claims, _CLOSED)

    async def _step(self) -> None:
        self._changed.clear()
        self._grant()
        if spare := self._spare():
            await self._unload(spare)
        elif (claim := self._first_unmet()) and not self._in_the_way_of(claim.model):
            await self._load(claim.model)
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_EVERY_SECONDS):
                    await self._changed.wait()

    @asynccontextmanager
    async def _claimed(self, model: ServedModel) -> AsyncIterator[None]:
        if self._is_closed:
            raise EngineUnavailable(_CLOSED)
        self._claims.append(claim := _Claim(model))
        self._grant()
        self._changed.set()
        try:
            await claim.granted
            yield
        finally:
            self._claims.remove(claim)
            if model in self._loaded:
                self._loaded[model] = time.monotonic()
            self._changed.set()

    def _grant(self) -> None:
        leaving = self._next_to_leave()
        for claim in self._claims:
            is_open = claim.model in self._loaded and claim.model is not leaving
            if is_open and not claim.granted.done():
                claim.granted.set_result(None)

    def _first_unmet(self) -> _Claim | None:
        waiting = (claim for claim in self._claims if not claim.granted.done())
        return next((claim for claim in waiting if claim.model not in self._loaded), None)

    def _in_the_way_of(self, model: ServedModel) -> list[ServedModel]:
        """The loaded models of which one must leave before this one is loaded."""
        if (rival := self._rivals.get(model)) and rival in self._loaded:
            return [rival]
        counted = [each for each in self._loaded if each not in self._uncounted]
        return counted if len(counted) >= self._most and model not in self._uncounted else []

    def _next_to_leave(self) -> ServedModel | None:
        """The model that must make room. It takes no new work, or a busy one would stay for ever.

        One with work from before the waiting claim still does, since that work may take hours.
        """
        if not (unmet := self._first_unmet()):
            return None
        ahead = {claim.model for claim in self._claims[: self._claims.index(unmet)]}
        others = (model for model in self._in_the_way_of(unmet.model) if model not in ahead)
        return min(others, key=lambda m: (self._is_busy(m), self._loaded[m]), default=None)

    def _spare(self) -> ServedModel | None:
        """A model with no work, that must make room or has been idle for long enough."""
        leaving, now = self._next_to_leave(), time.monotonic()
        for model, used_at in self._loaded.items():
            is_idle = 0 < self._idle_seconds <= now - used_at
            if (model is leaving or is_idle) and not self._is_busy(model):
                return model
        return None

    def _is_busy(self, model: ServedModel) -> bool:
        return any(claim.model is model and claim.granted.done() for claim in self._claims)

    async def _load(self, model: ServedModel) -> None:
        name = model.checkpoint.name
        log.info("Loading %s.", name)
        try:
            await model.start()
        except ModelLoadError as error:
            log.error("%s did not load: %s", name, error)
            await model.close()
            claims = [claim for claim in self._claims if claim.model is model]
            self._refuse(claims, f"{name} did not load. The log has the cause.")
        else:
            self._loaded[model], model.is_resting = time.monotonic(), False

    async def _unload(self, model: ServedModel) -> None:
        del self._loaded[model]
        model.is_resting = True
        await model.close()
        memory.trim_heap()
        log.info("Unloaded %s.", model.checkpoint.name)

    def _refuse(self, claims: list[_Claim], message: str) -> None:
        for claim in claims:
            if not claim.granted.done():
                claim.granted.set_exception(EngineUnavailable(message))
