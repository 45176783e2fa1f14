"""An event loop in a thread, for callers that block.

anyio's blocking portal does not fit. It cancels a task again at every `await`, which cuts short the
clean-up that ends a worker, and a forked child that inherits one hangs as it exits.
"""

import asyncio
import selectors
import threading
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import aclosing
from queue import SimpleQueue
from typing import Any, TypeVar

from asr_server.errors import EngineUnavailable
from asr_server.python_api.home import Home

Value = TypeVar("Value")
_CLOSED = "The model has been closed. Load it again."


class BackgroundLoop:
    def __init__(self) -> None:
        self._home = Home()
        # A forked child would share an epoll, and take our sockets off it as it cleans up.
        self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self._stop = asyncio.Event()
        self._is_closed = False
        # A daemon, or Python would wait for it before running the handler that closes it.
        self._thread = threading.Thread(target=self._serve, name="asr-server", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, Value]) -> Value:
        """Run the work on the loop, and wait for its result. Ctrl-C cancels it."""
        future = self._start(work)
        try:
            return future.result()
        except CancelledError:
            raise EngineUnavailable(_CLOSED) from None
        finally:
            future.cancel()

    def iterate(self, source: AsyncGenerator[Value]) -> Iterator[Value]:
        """The values of `source`, which runs ahead of the caller until the caller stops asking."""
        found: SimpleQueue[tuple[Value] | None] = SimpleQueue()

        async def pump() -> None:
            async with aclosing(source):
                async for value in source:
                    found.put((value,))

        future = self._start(pump())
        future.add_done_callback(lambda _: found.put(None))
        try:
            while entry := found.get():
                yield entry[0]
                self._home.require()
            future.result()
        except CancelledError:
            raise EngineUnavailable(_CLOSED) from None
        finally:
            if self._home.is_here:
                future.cancel()

    def close(self) -> None:
        """End the loop. Whatever still runs is cancelled, and may clean up."""
        if not self._home.is_here:
            return
        self._is_closed = True
        self._loop.call_soon_threadsafe(self._stop.set)
        if threading.current_thread() is not self._thread:  # the garbage collector runs in any
            self._thread.join()

    def _start(self, work: Coroutine[Any, Any, Value]) -> Future[Value]:
        if self._is_closed or not self._home.is_here:
            work.close()  # or Python warns that it never ran
            self._home.require()
            raise EngineUnavailable(_CLOSED)
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _serve(self) -> None:
        try:
            self._loop.run_until_complete(self._stop.wait())
            self._loop.run_until_complete(_wind_up())
        finally:
            self._loop.close()


async def _wind_up() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        if not task.cancelling():  # a second cancellation would cut its clean-up short
            task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await asyncio.get_running_loop().shutdown_asyncgens()
