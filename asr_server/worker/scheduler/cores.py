"""Take turns on the CPU with a server's other workers.

Each model's threads wait for each other after every kernel. If two models run at once, a thread is
often off its core while its partner waits, and both models crawl.
"""

import asyncio
import time
from pathlib import Path

from filelock import BaseFileLock, FileLock

TURN_SECONDS = 0.5
POLL_SECONDS = 0.004
PATIENCE_SECONDS = 10  # for a worker that hangs in its turn


class Cores:
    def __init__(self, folder: Path | None = None) -> None:
        """All workers that share the cores have the same folder. With none, they are all ours."""
        # A worker holds `next` while it waits, so the one that gives way cannot come straight back.
        self._locks = [FileLock(folder / name) for name in ("next", "turn")] if folder else []
        self._until = 0.0

    async def claim(self) -> None:
        """Call before each step. It returns at once, until the turn is over."""
        if not self._locks or time.monotonic() < self._until:
            return
        self.give_back()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for lock in self._locks:
            while not _took(lock) and time.monotonic() < deadline:
                await asyncio.sleep(POLL_SECONDS)
        self._locks[0].release()
        self._until = time.monotonic() + TURN_SECONDS

    def give_back(self) -> None:
        self._until = 0
        for lock in self._locks:
            lock.release()


def _took(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except OSError as error:  # a folder that has been cleaned away is no reason to wait
        return not isinstance(error, TimeoutError)
    return True
