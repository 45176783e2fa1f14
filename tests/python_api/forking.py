"""A program that forks while it has models. It prints a line for each outcome."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import AsyncExitStack

import asr_server
from asr_server.audio import pace
from tests.support import stand_in

stand_in.register()
NAME, CLIP = str(stand_in.FOLDER), sys.argv[1]


def is_child():
    """The parent waits for the child, which must end well."""
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return False
    signal.alarm(200)
    return True


def attempt(call):
    try:
        call()
    except asr_server.AsrError as error:
        print(error, flush=True)


async def use_async():
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(asr_server.load_async(NAME))
        if is_child():
            attempt(lambda: asyncio.run(model.transcribe(CLIP)))
            attempt(lambda: asyncio.run(model.transcribe_many([CLIP])))
            attempt(lambda: asyncio.run(anext(model.stream(CLIP))))
            asyncio.run(stack.aclose())
            os._exit(0)
        print((await model.transcribe(CLIP)).text, flush=True)


model = asr_server.load(NAME)
next(begun := model.stream(CLIP))
if is_child():
    attempt(lambda: model.transcribe(CLIP))
    attempt(lambda: model.transcribe_many([CLIP]))
    attempt(lambda: next(model.stream(CLIP)))
    attempt(lambda: next(begun))
    model.close()
    sys.exit()
if is_child():
    del model, begun
    gc.collect()
    sys.exit()
# As if other threads were reading audio at the moment of the fork.
turns = range(pace._turns._count)
for _ in turns:
    pace._turns.take()
if is_child():
    asyncio.run(use_async())
    sys.exit()
for _ in turns:
    pace._turns.give()
print(model.transcribe(CLIP).text)
