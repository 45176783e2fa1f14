import asyncio
from types import SimpleNamespace

from asr_server.jobs import journal
from asr_server.messages import WorkItem
from asr_server.options import Options


def test_a_job_has_more_in_flight_only_while_the_device_is_fast(tmp_path, monkeypatch):
    async def run(item, on_vote):
        return ()

    async def finish(count):
        for number in range(count):
            await work.run(WorkItem((), Options(), str(number)), print)

    now = [0]
    monkeypatch.setattr(journal, "time", SimpleNamespace(monotonic=lambda: now[0]))
    work = journal.Journal(tmp_path, SimpleNamespace(revision="", share=64, run=run))
    assert work.share == 10
    asyncio.run(finish(30))
    assert work.share == 30
    now[0] += 11
    assert work.share == 10
