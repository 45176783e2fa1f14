"""Tell when every task that uses the model has asked for its next pass.

The model runs on the event loop. If the batcher went on before its callers had acted on their
results, their next requests would miss the batch.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")


class Callers:
    def __init__(self) -> None:
        self._awaited: dict[asyncio.Task[Any] | None, Sequence[asyncio.Future[Any]]] = {}

    def spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Start a task that uses the model. `work` may wait only through `wait` and `gather`."""
        task = asyncio.create_task(work)
        self._awaited[task] = ()
        task.add_done_callback(self._awaited.pop)
        return task

    async def wait(self, result: asyncio.Future[Result]) -> Result:
        self._note([result])
        return await result

    async def gather(self, work: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
        """Run several such tasks, and return their results.

        If one fails, the others are cancelled.
        """
        tasks = list(map(self.spawn, work))
        self._note(tasks)
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def until_all_wait(self) -> None:
        """Yields at least once, so that messages and heartbeats get their turn too."""
        await asyncio.sleep(0)
        while any(all(each.done() for each in awaited) for awaited in self._awaited.values()):
            await asyncio.sleep(0)

    def _note(self, awaited: Sequence[asyncio.Future[Any]]) -> None:
        if (task := asyncio.current_task()) in self._awaited:
            self._awaited[task] = awaited
