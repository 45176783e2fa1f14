"""Threads of the jobs' own, so that a stalled database or disk holds up no other request."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, ParamSpec, TypeVar

Given = ParamSpec("Given")
Result = TypeVar("Result")

_threads = ThreadPoolExecutor(32, thread_name_prefix="jobs")
_chore_threads = ThreadPoolExecutor(4, thread_name_prefix="chores")
_under_way: set[Future[Any]] = set()


async def blocking(
    function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
) -> Result:
    return await _result(_threads.submit(function, *arguments, **keywords))


async def chore(function: Callable[..., Result], *arguments: object) -> Result:
    """Run upkeep in threads of its own. Behind callers' work, a busy replica would seem dead."""
    return await _result(_chore_threads.submit(function, *arguments))


async def wait_for_threads(seconds: float) -> None:
    """Wait for the calls that are under way. Cancelling a task does not stop its thread."""
    await asyncio.to_thread(wait, _under_way.copy(), seconds)


async def _result(call: Future[Result]) -> Result:
    _under_way.add(call)
    call.add_done_callback(_under_way.discard)
    return await asyncio.wrap_future(call)
