"""The models behind `auto`. Each is fetched and loaded when a window first needs it."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from asr_server.errors import EngineUnavailable, ModelLoadError
from asr_server.messages import Outcome, WorkItem
from asr_server.pool.lazy import LazyModel
from asr_server.pool.model import ServedModel

RETRY_SECONDS = 600  # after a model could not be fetched or loaded

log = logging.getLogger(__name__)


@dataclass
class Held:
    """The models that one recording has used. They stay loaded until it ends."""

    stack: AsyncExitStack
    names: set[str] = field(default_factory=set)


class Members:
    def __init__(self, models: Mapping[str, LazyModel]) -> None:
        self._models = models
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._failed: dict[str, tuple[float, str]] = {}  # when to try again, and the cause

    def fetched(self, name: str) -> ServedModel | None:
        return self._models[name].model if name in self._models else None

    def all_fetched(self) -> list[ServedModel]:
        return [lazy.model for lazy in self._models.values() if lazy.model]

    async def run(
        self,
        held: Held,
        name: str,
        item: WorkItem,
        on_vote: Callable[[str | None], None],
        must: bool,
    ) -> tuple[Outcome, ...]:
        """Have a model do the item. Raises EngineUnavailable if it cannot be had.

        Unless it `must` answer, a model that has just failed is not tried, and live speech does
        not wait for a download.
        """
        priority = item.options.priority
        waits = must or not priority.is_live or self._models[name].is_on_disk
        model = await self._loaded(name, must, waits)
        if name not in held.names:
            held.names.add(name)
            await held.stack.enter_async_context(model.keep_loaded(model))
        if not priority.is_live:
            await model.wait_until_available()
        async with model.lease(priority) as lease:
            return tuple(_signed(outcome, model.name) for outcome in await lease.run(item, on_vote))

    def close(self) -> None:
        for task in self._loading.values():
            task.cancel()

    async def _loaded(self, name: str, must: bool, waits: bool) -> ServedModel:
        if (model := self.fetched(name)) and not model.is_resting:
            return model
        if name not in self._loading and (must or self._is_due(name)):
            self._loading[name] = asyncio.create_task(self._load(name))
            self._loading[name].add_done_callback(lambda _: self._loading.pop(name))
        if waits and name in self._loading:
            await asyncio.wait([self._loading[name]])
            if name not in self._failed and (model := self.fetched(name)):
                return model
        raise EngineUnavailable(self._failed.get(name, (0, f"{name} is being fetched."))[1])

    async def _load(self, name: str) -> None:
        try:
            model = await _in_daemon_thread(self._models[name].get)
            async with model.keep_loaded(model):
                self._failed.pop(name, None)
        except (ModelLoadError, EngineUnavailable) as error:
            if self._is_due(name):
                log.warning("%s The next best model answers where there is one.", error)
            self._failed[name] = time.monotonic() + RETRY_SECONDS, str(error)

    def _is_due(self, name: str) -> bool:
        return time.monotonic() >= self._failed.get(name, (0, ""))[0]


def _in_daemon_thread(fetch: Callable[[], ServedModel]) -> asyncio.Future[ServedModel]:
    """A pool's thread would keep the process from ending until the download had."""
    result: Future[ServedModel] = Future()

    def run() -> None:
        try:
            result.set_result(fetch())
        except Exception as error:
            result.set_exception(error)

    result.set_running_or_notify_cancel()
    threading.Thread(target=run, name="fetch", daemon=True).start()
    return asyncio.wrap_future(result)


def _signed(outcome: Outcome, name: str) -> Outcome:
    return replace(outcome, segments=tuple(replace(s, model=name) for s in outcome.segments))
