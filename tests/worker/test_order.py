import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from asr_server.models.tokens.batcher import MOST_STEPS_FOR_A_GROUP, Batcher
from asr_server.options import Options, Priority
from asr_server.worker.scheduler import Scheduler, Ticket, loop
from asr_server.worker.scheduler.callers import Callers
from asr_server.worker.scheduler.order import FairClock, Rank
from tests.support.models import parameters
from tests.support.speech import silence


def long_file(clock, priority=Priority.NORMAL):
    return [clock.rank(priority, 30, backlog=30 * n) for n in range(20)]


def test_a_clip_goes_before_the_queued_windows_of_long_files():
    clock = FairClock()
    queue = sorted(rank for _ in range(3) for rank in long_file(clock))
    for rank in queue[:30]:
        clock.serve(rank)
    assert clock.rank(Priority.NORMAL, 5, 0) < queue[30]


def test_a_stream_of_clips_cannot_put_off_a_long_file():
    clock = FairClock()
    window = long_file(clock)[3]
    for _ in range(30):
        clock.serve(clock.rank(Priority.NORMAL, 5, 0))
    assert window < clock.rank(Priority.NORMAL, 5, 0)


def test_a_clip_passes_the_windows_that_are_just_due():
    clock = FairClock()
    first, second = (clock.rank(Priority.NORMAL, 75, 0, bulk=True) for _ in range(2))
    clock.serve(first)
    assert clock.rank(Priority.NORMAL, 5, 0) < second


def test_a_long_file_that_has_had_the_model_to_itself_is_owed_no_share_at_once(monkeypatch):
    clock, scheduler = SimpleNamespace(now=1.0), Scheduler()
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for _ in range(100):
        with scheduler.charging([Rank(bulk=True)]):
            clock.now += 0.3
    assert not scheduler.has_share(Rank())
    assert scheduler.has_share(Rank(bulk=True))  # so a job goes on beside it
    clock.now += loop.HEAD_START_SECONDS
    assert scheduler.has_share(Rank())


def test_live_turns_go_first_and_low_priority_last():
    clock = FairClock()
    places = [long_file(clock, priority)[n] for priority in reversed(Priority) for n in (0, 19)]
    assert [rank.priority for rank in sorted(places)][::2] == list(Priority)


def test_an_engine_that_finishes_nothing_ends_the_worker(whisper, plain_engine, monkeypatch):
    engine = plain_engine
    monkeypatch.setattr(engine, "step", dict)
    monkeypatch.setattr(engine, "add", lambda *arguments: None)
    prompt = whisper.prompt(whisper.encode([silence(1)], short=True)[0], Options(), "en")

    async def run():
        batcher = Batcher(whisper, engine, scheduler := Scheduler())
        await asyncio.gather(scheduler.run(), batcher.decode(prompt, parameters(engine), Rank()))

    with pytest.raises(RuntimeError, match="finishes nothing"):
        asyncio.run(run())


def test_the_batcher_waits_for_callers_however_deep_their_tasks_go():
    async def nested(callers, depth, result):
        if not depth:
            return await callers.wait(result)
        return await callers.gather([nested(callers, depth - 1, result)])

    async def run():
        callers, asked = Callers(), []
        first, second = asyncio.Future(), asyncio.Future()

        async def caller():
            for result in (first, second):
                asked.append(result)
                await nested(callers, 20, result)

        task = callers.spawn(caller())
        await callers.until_all_wait()
        first.set_result(None)
        await callers.until_all_wait()
        task.cancel()
        return len(asked)

    assert asyncio.run(run()) == 2


@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
def test_a_caller_whose_task_ends_badly_is_waited_for_and_then_let_go(ending):
    async def run():
        callers, asked = Callers(), []
        first, never, later = (asyncio.Future() for _ in range(3))

        async def caller():
            with suppress(ValueError, asyncio.CancelledError):
                await callers.gather([callers.wait(first), callers.wait(never)])
            asked.append(later)
            await callers.wait(later)

        task = callers.spawn(caller())
        await callers.until_all_wait()
        first.set_exception(ValueError()) if ending == "fails" else first.cancel()
        await asyncio.wait_for(callers.until_all_wait(), 60)
        task.cancel()
        return asked == [later] and never.cancelled()

    assert asyncio.run(run())


def test_a_first_window_that_nobody_waits_for_does_not_hold_back_the_rest():
    clock = FairClock()
    second = clock.rank(Priority.NORMAL, 30, backlog=30)
    assert clock.rank(Priority.NORMAL, 30, backlog=0).outranks(second)
    assert not clock.rank(Priority.NORMAL, 30, backlog=0, bulk=True).outranks(second)


def loaded_batcher(engine, waiting, busy=(), parked=(), searched=False):
    """`parked` are beam searches that wait for a place."""
    batcher = Batcher(None, engine, Scheduler())
    search = (None, SimpleNamespace(beams=5))
    window, wanted = SimpleNamespace(searched=searched), SimpleNamespace(cancelled=lambda: False)
    batcher._to_encode.tickets = [Ticket(window, rank, wanted) for rank in waiting]
    batcher._to_decode.tickets = [Ticket(search, rank, wanted) for rank in parked]
    batcher._decoding = dict(enumerate(Ticket(None, rank, wanted) for rank in busy))
    return batcher


def next_to_encode(engine, waiting, steps=1, **load):
    """The ranks of the windows that go next."""
    batcher = loaded_batcher(engine, waiting, **load)
    return [ticket.rank for _ in range(steps) for ticket in batcher._next_to_encode()]


@pytest.fixture
def gpu():
    cuda = SimpleNamespace(device=SimpleNamespace(type="cuda"))
    return SimpleNamespace(slots=64, placement=cuda, spec=SimpleNamespace(slow_step=False))


@pytest.fixture
def sixteen_slots():
    cpu = SimpleNamespace(device=SimpleNamespace(type="cpu"))
    return SimpleNamespace(slots=16, placement=cpu, spec=SimpleNamespace(slow_step=True))


def test_a_long_file_leaves_spare_slots_unless_it_has_nothing_in_flight(sixteen_slots):
    windows, clip = long_file(FairClock()), Rank()
    assert next_to_encode(sixteen_slots, windows[14:], busy=windows[1:14]) == [windows[14]]
    only = FairClock().rank(Priority.NORMAL, 30, backlog=0, bulk=True)
    assert next_to_encode(sixteen_slots, [only], busy=[clip] * 15) == [only]


def test_a_live_turn_waits_for_one_encoding_at_a_time(sixteen_slots):
    windows = long_file(FairClock())[1:]
    assert next_to_encode(sixteen_slots, windows) == windows[:4]
    assert next_to_encode(sixteen_slots, windows, busy=[Rank(Priority.LIVE)]) == windows[:1]


@pytest.mark.parametrize(
    ("device", "slow_step", "rests"),
    [("cpu", False, True), ("cpu", True, False), ("cuda", False, False)],
)
def test_on_a_cpu_a_long_file_s_windows_rest_beside_a_clip_but_keep_a_share(
    monkeypatch, device, slow_step, rests
):
    clock, steps = SimpleNamespace(now=1.0), []
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def step(resting=()):
        steps.append(set(resting))
        clock.now += 1 if resting else 2
        return {}

    placement = SimpleNamespace(device=SimpleNamespace(type=device))
    spec = SimpleNamespace(context=448, slow_step=slow_step)
    engine = SimpleNamespace(placement=placement, step=step, spec=spec)
    batcher = Batcher(None, engine, Scheduler())
    ranks = {"turn": Rank(Priority.LIVE), "clip": Rank(), "window": long_file(FairClock())[1]}
    batcher._decoding = {key: Ticket(None, rank, None) for key, rank in ranks.items()}
    for _ in range(18):
        batcher._step_engine()
    assert steps == (2 * [set(), *8 * [{"window"}]] if rests else 18 * [set()])


def test_on_a_gpu_a_long_file_s_windows_go_in_groups_and_hold_up_nobody(gpu):
    windows = long_file(FairClock())[1:]
    some, nearly_full = windows[:1], windows[:1] * 50
    assert next_to_encode(gpu, windows, busy=some) == windows[:16]
    assert next_to_encode(gpu, windows, busy=nearly_full) == []
    assert next_to_encode(gpu, some, busy=some) == []
    assert next_to_encode(gpu, some) == some
    assert next_to_encode(gpu, some, busy=some, steps=MOST_STEPS_FOR_A_GROUP + 1) == some
    late = next_to_encode(gpu, windows, busy=nearly_full, steps=MOST_STEPS_FOR_A_GROUP + 3)
    assert late == windows[:6]  # those that fit, after which the next group is waited for
    assert Rank() in next_to_encode(gpu, [*windows, Rank()], busy=nearly_full)


def test_on_a_gpu_a_clip_in_a_spare_slot_does_not_restart_a_late_group_s_wait(gpu):
    windows = long_file(FairClock())[1:]
    batcher = loaded_batcher(gpu, windows, busy=windows[:1] * 56)
    assert not any(batcher._next_to_encode() for _ in range(MOST_STEPS_FOR_A_GROUP))
    queued = batcher._to_encode.tickets
    queued.append(Ticket(queued[0].work, Rank(), queued[0].result))
    assert [ticket.rank for ticket in batcher._next_to_encode()] == [Rank()]
    batcher._decoding.popitem()
    assert [ticket.rank for ticket in batcher._next_to_encode()] == windows[:1]


def test_waiting_searches_hold_back_only_later_searches(sixteen_slots):
    _, *parked, window = long_file(FairClock())[:4]
    assert next_to_encode(sixteen_slots, [window], parked=parked) == [window]
    assert next_to_encode(sixteen_slots, [Rank(), window], parked=parked, searched=True) == [Rank()]
