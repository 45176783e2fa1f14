"""Tell when every task that uses the model has asked for its next pass.

The model runs on the event loop. If the batcher went on before its callers had acted on their
results, their next requests would miss the batch.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")


class Callers:
    def __init__(self) -> None:
        self._busy: set[asyncio.Task[Any] | None] = set()  # the tasks that are not waiting

    def spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Start a task that uses the model. `work` may wait only through `wait` and `gather`."""
        self._busy.add(task := asyncio.create_task(work))
        task.add_done_callback(self._busy.discard)
        return task

    async def wait(self, result: asyncio.Future[Result]) -> Result:
        with self._waiting():
            return await result

    async def gather(self, work: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
        """Run several such tasks, and return their results.

        If one fails, the others are cancelled.
        """
        tasks, parent = list(map(self.spawn, work)), asyncio.current_task()
        awaited = set(tasks) if parent in self._busy else set()

        def end(task: asyncio.Task[Result]) -> None:
            """The parent wakes two turns of the loop later, and counts as busy from now."""
            if task in awaited:
                awaited.remove(task)
                if not awaited or task.cancelled() or task.exception():
                    self._busy.add(parent)

        for task in tasks:
            task.add_done_callback(end)
        try:
            with self._waiting():
                return await asyncio.gather(*tasks)
        finally:
            awaited.clear()
            for task in tasks:
                task.cancel()

    async def until_all_wait(self) -> None:
        """Yields at least twice: a message that has come takes that long to start its task."""
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        while self._busy:
            await asyncio.sleep(0)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        is_ours = (task := asyncio.current_task()) in self._busy
        self._busy.discard(task)
        try:
            yield
        finally:
            if is_ours:
                self._busy.add(task)
