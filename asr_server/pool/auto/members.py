"""The models behind `auto`. Each is fetched and loaded when a window first needs it."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from anyio import to_thread

from asr_server.errors import EngineUnavailable, ModelLoadError
from asr_server.messages import Outcome, WorkItem
from asr_server.models.checkpoints.find import is_at_hand
from asr_server.pool.lazy import LazyModel
from asr_server.pool.model import ServedModel

RETRY_SECONDS = 600  # after a model could not be fetched or loaded

log = logging.getLogger(__name__)


class Members:
    def __init__(self, models: Mapping[str, LazyModel]) -> None:
        self._models = models
        self._fetching: dict[str, asyncio.Task[None]] = {}
        self._failed: dict[str, tuple[float, str]] = {}  # when to try again, and the cause

    def fetched(self, name: str) -> ServedModel | None:
        return self._models[name].model if name in self._models else None

    async def run(
        self, name: str, item: WorkItem, on_vote: Callable[[str | None], None], must: bool
    ) -> tuple[Outcome, ...]:
        """Have a model do the item. Raises EngineUnavailable if it cannot be had.

        Unless it `must` answer, a model that has just failed is not tried, and live speech does
        not wait for a download.
        """
        retry_at, cause = self._failed.get(name, (0, ""))
        if time.monotonic() < retry_at and not must:
            raise EngineUnavailable(cause)
        is_live = item.options.priority.is_live
        model = await self._fetch(name, waits=must or not is_live)
        if not is_live:
            await model.wait_until_available()
        try:
            async with model.lease(item.options.priority) as lease:
                outcomes = await lease.run(item, on_vote)
        except EngineUnavailable as error:
            if model.is_resting:
                self._note_failure(name, error)
            raise
        self._failed.pop(name, None)
        return tuple(_signed(outcome, model.name) for outcome in outcomes)

    def close(self) -> None:
        for task in self._fetching.values():
            task.cancel()

    async def _fetch(self, name: str, waits: bool) -> ServedModel:
        lazy = self._models[name]

        async def fetch() -> None:
            try:
                await to_thread.run_sync(lazy.get, abandon_on_cancel=True)
            except (ModelLoadError, EngineUnavailable) as error:
                self._note_failure(name, error)
            finally:
                del self._fetching[name]

        if not lazy.model and name not in self._fetching:
            self._fetching[name] = asyncio.create_task(fetch())
        if not lazy.model and (waits or is_at_hand(name)):
            await asyncio.wait([self._fetching[name]])
        if not lazy.model:
            raise EngineUnavailable(self._failed.get(name, (0, f"{name} is being fetched."))[1])
        return lazy.model

    def _note_failure(self, name: str, error: Exception) -> None:
        if time.monotonic() >= self._failed.get(name, (0, ""))[0]:
            log.warning("The next best model answers in the place of %s. %s", name, error)
        self._failed[name] = time.monotonic() + RETRY_SECONDS, str(error)


def _signed(outcome: Outcome, name: str) -> Outcome:
    return replace(outcome, segments=tuple(replace(s, model=name) for s in outcome.segments))
