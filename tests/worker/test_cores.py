"""Workers that share a CPU take turns on it."""

import asyncio

from asr_server.worker.scheduler import cores
from asr_server.worker.scheduler.cores import Cores


def test_two_busy_workers_alternate_and_never_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "TURN_SECONDS", 0)
    events = []

    async def work(name):
        own = Cores(tmp_path)
        for _ in range(3):
            await own.claim()
            events.append(name)
            await asyncio.sleep(0.02)
            events.append(name)
        own.give_back()

    async def both():
        await asyncio.gather(work("a"), work("b"))

    asyncio.run(both())
    assert "".join(events) == "aabb" * 3


def test_a_worker_that_hangs_holds_up_no_other_for_long(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "PATIENCE_SECONDS", 0.05)
    hung, other = Cores(tmp_path), Cores(tmp_path)
    asyncio.run(hung.claim())
    assert asyncio.run(asyncio.wait_for(other.claim(), 60)) is None
