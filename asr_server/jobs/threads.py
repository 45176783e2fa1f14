"""Threads of the jobs' own, so that a stalled database or disk holds up no other request."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

Given = ParamSpec("Given")
Result = TypeVar("Result")

_threads = ThreadPoolExecutor(32, thread_name_prefix="jobs")


async def blocking(
    function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
) -> Result:
    call = partial(function, *arguments, **keywords)
    return await asyncio.get_running_loop().run_in_executor(_threads, call)
