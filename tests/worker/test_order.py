import asyncio

import pytest

from asr_server.transcript import Options, Priority
from asr_server.worker.batcher import Batcher
from asr_server.worker.order import FairClock, Place
from tests.support.models import parameters
from tests.support.speech import silence


def long_file(clock, priority=Priority.NORMAL):
    return [clock.place(priority, 30, backlog=30 * n) for n in range(20)]


def test_a_clip_goes_before_the_queued_windows_of_long_files():
    clock = FairClock()
    queue = sorted(place for _ in range(3) for place in long_file(clock))
    for place in queue[:30]:
        clock.serve(place)
    assert clock.place(Priority.NORMAL, 5, 0) < queue[30]


def test_a_stream_of_clips_cannot_put_off_a_long_file():
    clock = FairClock()
    window = long_file(clock)[3]
    for _ in range(24):
        clock.serve(clock.place(Priority.NORMAL, 5, 0))
    assert window < clock.place(Priority.NORMAL, 5, 0)


def test_live_turns_go_first_and_low_priority_last():
    clock = FairClock()
    places = [long_file(clock, priority)[n] for priority in reversed(Priority) for n in (0, 19)]
    assert [place.priority for place in sorted(places)][::2] == list(Priority)


def test_an_engine_that_finishes_nothing_ends_the_worker(whisper, engine, monkeypatch):
    monkeypatch.setattr(engine, "step", dict)
    monkeypatch.setattr(engine, "add", lambda *arguments: None)
    prompt = whisper.prompt(whisper.encode([silence(1)], short=True)[0], Options(), "en")

    async def run():
        batcher = Batcher(whisper, engine)
        await asyncio.gather(batcher.run(), batcher.decode(prompt, parameters(engine), Place()))

    with pytest.raises(RuntimeError, match="finishes nothing"):
        asyncio.run(run())
