"""Which model gives way to which. The models are fakes, so that a load can be slow or fail."""

import asyncio
import random
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from asr_server.errors import EngineUnavailable, ModelLoadError
from asr_server.pool.residency import Residency
from asr_server.settings import Settings


class Model:
    def __init__(self, is_loaded):
        self.checkpoint = SimpleNamespace(name="fake")
        self.is_loaded, self.is_broken, self.users = is_loaded, False, 0

    async def start(self):
        self.is_loaded = True
        await asyncio.sleep(0.005)
        if self.is_broken:
            raise ModelLoadError("No memory.")

    async def close(self):
        assert not self.users
        await asyncio.sleep(0.002)
        self.is_loaded = False

    async def use(self, until=None):
        async with self.keep_loaded(self):
            assert self.is_loaded and not self.is_resting
            self.users += 1
            try:
                await (until.wait() if until else asyncio.sleep(0.003))
            finally:
                self.users -= 1


@asynccontextmanager
async def models_of(count, most, **settings):
    models = [Model(number < most) for number in range(count)]
    residency = Residency(models, Settings(max_loaded_models=most, **settings))
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        managing = group.create_task(residency.run())
        yield models
        managing.cancel()


def test_the_least_recently_used_gives_way():
    async def run():
        async with models_of(3, 2) as (a, b, c):
            for model in (b, a, c):
                await model.use()
            return [model.is_loaded for model in (a, b, c)]

    assert asyncio.run(run()) == [True, False, True]


@pytest.mark.parametrize("takes_turns", [True, False])
def test_a_model_that_is_added_displaces_only_its_rival(takes_turns):
    async def run():
        a, b, added = Model(True), Model(True), Model(False)
        residency = Residency([a, b], Settings())
        residency.add(added, b if takes_turns else None)
        managing = asyncio.create_task(residency.run())
        await asyncio.gather(b.use(), added.use())
        assert (a.is_loaded, b.is_loaded, added.is_loaded) == (True, not takes_turns, True)
        await b.use()
        assert (a.is_loaded, b.is_loaded, added.is_loaded) == (True, True, not takes_turns)
        managing.cancel()

    asyncio.run(asyncio.wait_for(run(), 60))


def test_a_model_with_a_long_recording_stays_and_still_takes_short_ones():
    async def run():
        async with models_of(2, 1, idle_unload_seconds=0.001) as (a, b):
            long = asyncio.create_task(a.use(ended := asyncio.Event()))
            waiting = asyncio.create_task(b.use())
            await asyncio.sleep(0.05)
            await a.use()
            assert not waiting.done() and not b.is_loaded
            ended.set()
            await asyncio.gather(long, waiting)

    asyncio.run(run())


def test_a_model_that_is_never_idle_does_not_starve_another():
    async def run():
        async with models_of(2, 1) as (a, b):

            async def keep_busy(delay):
                await asyncio.sleep(delay)
                while not served.done():
                    await a.use()

            async def ask():
                await asyncio.sleep(0.02)
                await b.use()

            served = asyncio.create_task(ask())
            await asyncio.gather(served, *(keep_busy(n / 1000) for n in range(3)))
            assert a.is_loaded

    asyncio.run(run())


def test_a_failed_load_fails_its_callers_and_can_be_tried_again():
    async def run():
        async with models_of(2, 1) as (a, b):
            b.is_broken = True
            with pytest.raises(EngineUnavailable, match="did not load"):
                await b.use()
            await a.use()
            b.is_broken = False
            await b.use()

    asyncio.run(run())


@pytest.mark.parametrize("most", [1, 2])
def test_callers_who_come_and_hang_up_at_random_lose_nothing_and_pass_no_limit(most):
    async def run(rng):
        async with models_of(3, most, idle_unload_seconds=0.004) as models:
            calls = []
            for _ in range(200):
                calls.append(asyncio.create_task(rng.choice(models).use()))
                await asyncio.sleep(rng.choice([0, 0.001, 0.01]))
                if rng.random() < 0.2:
                    rng.choice(calls[-3:]).cancel()
                assert sum(model.is_loaded for model in models) <= most
            await asyncio.wait(calls)
            assert [call.exception() for call in calls if not call.cancelled()].count(None) > 150
            assert not any(call.exception() for call in calls if not call.cancelled())

    asyncio.run(run(random.Random(0)))
