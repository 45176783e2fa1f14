"""Work on text, kept off the event loop: rendering, aligning a script, and timing corrections.

Python cannot stop a thread, and one call into a library can hold the interpreter for seconds. So
large work runs in a process of its own, which is killed if its caller goes, and takes its memory
with it. Each order of size has a lane, so that work waits only behind work of its own size.
"""

import asyncio
import gc
import math
import pickle
import sys
import traceback
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from subprocess import PIPE
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from asr_server.errors import AsrError, EngineUnavailable
from asr_server.system import portable

Result = TypeVar("Result")

# About 20 minutes of speech. Rendering that takes less time than starting a process.
MOST_CHARACTERS_IN_A_THREAD = 20_000
LANE_RATIO = 8  # between the sizes of two lanes

_threads = ThreadPoolExecutor(4, thread_name_prefix="text")
_lanes: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[int, asyncio.Lock]] = WeakKeyDictionary()


class Run(Protocol):
    def __call__(self, work: Callable[[], Result], /) -> Awaitable[Result]: ...


async def offload(characters: int, work: Callable[[], Result]) -> Result:
    """Call `work`, which can be pickled, and whose cost follows this many characters."""
    async with turn(characters) as run:
        return await run(work)


async def _in_thread(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


@asynccontextmanager
async def turn(characters: int, in_thread: Run = _in_thread) -> AsyncIterator[Run]:
    """Wait for the lane of that size, and give the way to run work in it."""
    if characters <= MOST_CHARACTERS_IN_A_THREAD:
        yield in_thread
        return
    lanes = _lanes.setdefault(asyncio.get_running_loop(), defaultdict(asyncio.Lock))
    async with lanes[int(math.log(characters / MOST_CHARACTERS_IN_A_THREAD, LANE_RATIO))]:
        yield _in_process


async def _in_process(work: Callable[[], Result]) -> Result:
    command = [sys.executable, "-P", "-m", __name__]
    request = await _in_thread(lambda: _pickled(sys.path) + _pickled(work))
    # Detached, so that Ctrl-C leaves it to the server's draining.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, **portable.DETACHED
    )
    try:
        answer, _ = await process.communicate(request)
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()
    if process.returncode:
        raise EngineUnavailable(
            "The process that lays out long texts has died, perhaps for lack of memory. Try again."
        )
    result: Result
    result, error = pickle.loads(answer)
    if error:
        raise error
    return result


def _pickled(value: object) -> bytes:
    """Pickle a value frame by frame, so that other threads get their turn in between."""
    frames: list[bytes] = []
    file: Any = SimpleNamespace(write=lambda frame: frames.append(bytes(frame)))
    pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    return b"".join(frames)


def _serve() -> None:
    gc.disable()  # it would take half of the time, and the process is about to end
    sys.path = pickle.load(sys.stdin.buffer)
    answer: tuple[object, Exception | None]
    try:
        answer = pickle.load(sys.stdin.buffer)(), None
    except (AsrError, OSError) as error:
        answer = None, error
    except Exception:
        answer = None, RuntimeError(traceback.format_exc())
    pickle.dump(answer, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _serve()
