"""The client's rules for a worker that dies. A fake process injects the deaths."""

import asyncio

import pytest

from asr_server.errors import EngineUnavailable, HarmfulAudio, ModelLoadError
from asr_server.messages import Done, Load, Outcome, Ready, WorkItem
from asr_server.options import Options, Priority
from asr_server.pool import client
from asr_server.settings import Settings


@pytest.fixture
def worker(monkeypatch, checkpoint):
    class Process:
        """Answers its items a moment later, all together, or dies if one of them is poison."""

        starts_left = 99

        def __init__(self, load):
            self.items, self.answers = [], []

        async def start(self):
            Process.starts_left -= 1
            if Process.starts_left < 0:
                raise ModelLoadError("No memory.")
            return Ready("fake", "cpu", "float32", 1, 4)

        def send(self, message):
            self.items += [message] if isinstance(message, WorkItem) else []

        async def receive(self):
            while not self.answers:
                await asyncio.sleep(0.01)
                if any(item.options.prompt == "poison" for item in self.items):
                    return None
                self.answers = [Done(j.id, (Outcome((), (j.options.prompt,)),)) for j in self.items]
                self.items = []
            return self.answers.pop()

        async def kill(self):
            return "it was poisoned"

    monkeypatch.setattr(client, "WorkerProcess", Process)
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0, 0, 0))
    made = client.WorkerClient(Load("unused", checkpoint, Settings()))
    made.process = Process
    return made


def results(worker, *options):
    async def run():
        await worker.start()
        items = (worker.run(WorkItem((), each, None), owner=object()) for each in options)
        try:
            return await asyncio.wait_for(asyncio.gather(*items, return_exceptions=True), 30)
        finally:
            await worker.close()

    return asyncio.run(run())


def test_only_the_recording_that_kills_twice_fails(worker):
    before, poison, after = results(worker, *(Options(prompt=p) for p in ("a", "poison", "b")))
    assert (before[0].warnings, after[0].warnings) == (("a",), ("b",))
    assert isinstance(poison, HarmfulAudio) and worker.counts["restarts"] == 2


def test_a_live_turn_is_not_sent_again(worker):
    live, _ = results(worker, Options(priority=Priority.LIVE), Options(prompt="poison"))
    assert isinstance(live, EngineUnavailable)


def test_waiting_items_fail_if_no_worker_will_start(worker):
    worker.process.starts_left = 1
    found = results(worker, Options(), Options(prompt="poison"))
    assert [type(result) for result in found] == [EngineUnavailable] * 2
    assert worker.process.starts_left == -3


def test_two_lost_recordings_are_never_on_trial_together(worker):
    async def run():
        await worker.start()
        one, other = object(), object()
        worker._lose_items(None)  # so that the items wait, and can be marked as lost
        items = [WorkItem((), Options(), None) for _ in range(3)]
        tasks = [
            asyncio.create_task(worker.run(*p)) for p in zip(items, (one, other, one), strict=True)
        ]
        await asyncio.sleep(0)
        for pending in worker._pending.values():
            pending.lost = True
        worker.healthy = True
        worker._dispatch()
        worker._resolve(items[0].id, (Outcome(),))
        await tasks[0]
        sent = list(worker._process.items)
        await asyncio.gather(*tasks)
        await worker.close()
        return [item.id for item in sent] == [items[0].id, items[2].id]

    assert asyncio.run(run())


@pytest.mark.parametrize("culprit", ["a live turn", "a suspect who hangs up"])
def test_a_recording_is_not_blamed_for_a_crash_during_its_trial(worker, culprit):
    calls = []

    def submit(**options):
        item = WorkItem((), Options(**options), None)
        calls.append(asyncio.create_task(worker.run(item, object())))
        return calls[-1]

    async def run():
        await worker.start()
        priority = Priority.LIVE if culprit == "a live turn" else Priority.NORMAL
        first, innocent = submit(prompt="poison", priority=priority), submit(prompt="a")
        while not worker.counts["restarts"]:
            await asyncio.sleep(0)
        if not first.cancel():
            submit(prompt="poison", priority=priority)
        try:
            return await innocent
        finally:
            await worker.close()
            await asyncio.gather(*calls, return_exceptions=True)

    assert asyncio.run(run())[0].warnings == ("a",)
