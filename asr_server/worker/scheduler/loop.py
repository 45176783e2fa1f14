"""The worker's loop: it gives the model a step, and the speaker model a turn, while work waits."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Protocol, TypeVar

from asr_server.worker.scheduler.callers import Callers
from asr_server.worker.scheduler.cores import Cores
from asr_server.worker.scheduler.order import FairClock, Rank, most_urgent
from asr_server.worker.scheduler.queues import Queue, Ticket, settle

# While someone waits on a clip or a live turn, less urgent heavy work gets this share of the time.
OUTRANKED_SHARE = 0.2
HEAD_START_SECONDS = 1  # at most, over patient work that has just had more than that share

Result = TypeVar("Result")


class Stepped(Protocol):
    """The part of a recogniser that computes."""

    def in_progress(self) -> list[Rank]:
        """The ranks of the work that has begun, and needs more steps."""

    async def step(self) -> None:
        """Take some work from the queues, and compute for a short while."""


class Scheduler:
    def __init__(self) -> None:
        self.clock, self.callers = FairClock(), Callers()
        self.cores = Cores()
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._models: list[Stepped] = []
        self._queues: list[Queue[Any]] = []
        self._wake = asyncio.Event()
        self._outranked_from = 0.0  # when outranked work may next go
        self._head_start_until = 0.0
        self._for_speakers: Queue[Callable[[], Any]] = self.queue()

    def queue(self) -> Queue[Any]:
        """A new queue. The loop runs while any holds a ticket."""
        self._queues.append(Queue(self.callers, self._wake))
        return self._queues[-1]

    def drive(self, model: Stepped) -> None:
        self._models.append(model)

    async def run_speaker_model(self, compute: Callable[[], Result], rank: Rank) -> Result:
        """Run the speaker model in its turn.

        It takes as long as an encoder, and gives way like one.
        """
        result: Result = await self._for_speakers.submit(compute, rank)
        return result

    async def run(self) -> NoReturn:
        while True:
            if not (any(queue.tickets for queue in self._queues) or self._in_progress()):
                self.cores.give_back()
                self._wake.clear()
                await self._wake.wait()
            await self.cores.claim()
            for model in self._models:
                await model.step()
            if self._for_speakers.tickets and (batch := self._for_speakers.take(1, self.turns())):
                with self.timed("speakers"), self.serving(batch):
                    settle(batch, lambda work: [work[0]()])
            await self.callers.until_all_wait()

    def has_share(self, first: Rank) -> bool:
        """Whether work that `first` outranks may go now."""
        head_start_until = 0 if first.is_patient else self._head_start_until
        return time.monotonic() >= max(self._outranked_from, head_start_until)

    def turns(self) -> Callable[[Ticket[Any]], bool]:
        """A test of whether heavy work may join the next batch. Outranked work has its share."""
        has_share = self.has_share(busy := most_urgent(self._in_progress()))

        def is_its_turn(ticket: Ticket[Any]) -> bool:
            nonlocal has_share
            if not busy.outranks(ticket.rank):
                return True
            may_go, has_share = has_share, False
            return may_go

        return is_its_turn

    @contextmanager
    def serving(self, batch: Sequence[Ticket[Any]]) -> Iterator[None]:
        """Wrap the heavy work on a batch, to move the fair clock and charge the outranked."""
        with self.charging([ticket.rank for ticket in batch]):
            yield
        for ticket in batch:
            self.clock.serve(ticket.rank)

    @contextmanager
    def charging(self, ranks: Sequence[Rank]) -> Iterator[None]:
        """Count the time within against the share, if work of those ranks is behind or patient."""
        started = time.monotonic()
        yield
        now = time.monotonic()
        owed = (now - started) / OUTRANKED_SHARE
        if ranks and any(map(most_urgent(self._in_progress()).outranks, ranks)):
            self._outranked_from = max(started, self._outranked_from) + owed
        elif any(rank.is_patient for rank in ranks):
            until = max(started, self._head_start_until) + owed
            self._head_start_until = min(until, now + HEAD_START_SECONDS)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.stage_seconds[stage] += time.monotonic() - started

    def _in_progress(self) -> list[Rank]:
        return [rank for model in self._models for rank in model.in_progress()]
