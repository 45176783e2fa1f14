"""A worker's own code, in the test's process."""

import asyncio
import gc
from unittest import mock

from asr_server.messages import Done, Load, WorkItem
from asr_server.models import registry
from asr_server.worker.service import Service
from tests.support.media import read


def answer_in_process(checkpoint, settings, clip, options, prepare=lambda service: None):
    """An outcome for each window, or the error. `prepare` is called after the warm-up."""

    async def run():
        inbox, outbox = asyncio.Queue(), asyncio.Queue()
        service = Service(
            Load(registry.family_of(checkpoint).__name__, checkpoint, settings), outbox.put_nowait
        )
        async with asyncio.TaskGroup() as group:
            serving = group.create_task(service.run(inbox))
            await outbox.get()
            prepare(service)
            inbox.put_nowait(WorkItem(tuple(read(clip)[1]), options, None))
            while not isinstance(message := await outbox.get(), Done):
                pass
            serving.cancel()
        return message.result

    with mock.patch.object(gc, "freeze"):
        return asyncio.run(run())
