"""Threads of the jobs' own, so that a stalled database or disk holds up no other request."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

Given = ParamSpec("Given")
Result = TypeVar("Result")

_threads = ThreadPoolExecutor(32, thread_name_prefix="jobs")
_chore_threads = ThreadPoolExecutor(4, thread_name_prefix="chores")


async def blocking(
    function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
) -> Result:
    call = partial(function, *arguments, **keywords)
    return await asyncio.get_running_loop().run_in_executor(_threads, call)


async def chore(function: Callable[..., Result], *arguments: object) -> Result:
    """Run upkeep in threads of its own. Behind callers' work, a busy replica would seem dead."""
    return await asyncio.get_running_loop().run_in_executor(_chore_threads, function, *arguments)
