"""The process that loaded a model, which is the only one that may use it or close it.

A forked child has copies of the model's objects and sockets, but none of its threads.
"""

import gc
import os
from typing import NoReturn
from weakref import WeakSet

from asr_server.errors import EngineUnavailable
from asr_server.system.portable import after_fork

_ELSEWHERE = (
    "A model works only in the process that loaded it. Load another in the child process, or "
    "share this one with transcribe_many or threads, which takes less memory."
)


class Home:
    def __init__(self) -> None:
        self._pid = os.getpid()
        _homes.add(self)

    @property
    def is_here(self) -> bool:
        return self._pid == os.getpid()

    def require(self) -> None:
        if not self.is_here:
            raise EngineUnavailable(_ELSEWHERE)

    def __reduce__(self) -> NoReturn:
        """Refuse to be pickled, which is how multiprocessing sends a model to a child."""
        raise EngineUnavailable(_ELSEWHERE)


def _keep_inherited_tasks() -> None:
    """Keep a child from collecting inherited tasks, which would clean up the parent's work."""
    if _homes:
        gc.freeze()


_homes: WeakSet[Home] = WeakSet()
after_fork(_keep_inherited_tasks)
