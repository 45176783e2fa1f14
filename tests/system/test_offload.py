import asyncio
import os
import time
from functools import partial

import psutil
import pytest

from asr_server.errors import InvalidOption
from asr_server.server.observe import _until_hang_up
from asr_server.system.offload import offload
from asr_server.transcripts.editing.script import read_script

LARGE, HUGE = 50_000, 5_000_000


def helpers():
    return [
        process
        for process in psutil.process_iter(["ppid", "cmdline"], ad_value=[])  # some end meanwhile
        if process.info["ppid"] == os.getpid()
        and "asr_server.system.offload" in process.info["cmdline"]
    ]


def test_only_large_work_leaves_the_process_and_its_errors_come_back():
    assert asyncio.run(offload(10, os.getpid)) == os.getpid()
    assert asyncio.run(offload(LARGE, os.getpid)) != os.getpid()
    with pytest.raises(InvalidOption, match="no words") as error:
        asyncio.run(offload(LARGE, partial(read_script, "- -")))
    assert error.value.param == "text"


def test_huge_work_holds_up_none_that_is_smaller_and_ends_with_its_caller():
    async def scenario():
        gone = asyncio.Event()
        messages = [{"type": "http.request"}]

        async def receive():
            return messages.pop() if messages else await gone.wait() and {"type": "http.disconnect"}

        async def download(scope, receive, send):
            await asyncio.gather(*(offload(HUGE, partial(time.sleep, 200)) for _ in range(4)))

        request = asyncio.create_task(_until_hang_up(download, {"headers": []}, receive, None))
        assert await offload(LARGE, partial(int, "1")) == await offload(1, partial(int, "1"))
        assert len(helpers()) == 1
        gone.set()
        assert not await request
        while helpers():
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(scenario(), 100))
