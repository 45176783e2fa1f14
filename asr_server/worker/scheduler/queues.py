"""Work that waits for one stage of a model, such as its encoder."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from asr_server.worker.scheduler.callers import Callers
from asr_server.worker.scheduler.order import Rank

Work = TypeVar("Work")


@dataclass(frozen=True, eq=False)
class Ticket(Generic[Work]):
    work: Work
    rank: Rank
    result: asyncio.Future[Any]  # cancelled when its caller is


class Queue(Generic[Work]):
    def __init__(self, callers: Callers, wake: asyncio.Event) -> None:
        self._callers, self._wake = callers, wake
        self.tickets: list[Ticket[Work]] = []

    async def submit(self, work: Work, rank: Rank) -> Any:
        """Wait until the work has been taken and settled, and return its result."""
        self.tickets.append(
            ticket := Ticket(work, rank, asyncio.get_running_loop().create_future())
        )
        self._wake.set()
        return await self._callers.wait(ticket.result)

    def take(
        self, count: int, may_go: Callable[[Ticket[Work]], bool] = lambda ticket: True
    ) -> list[Ticket[Work]]:
        """Remove and return the most urgent tickets that someone still waits for."""
        if not self.tickets:
            return []
        wanted = sorted((t for t in self.tickets if not t.result.cancelled()), key=lambda t: t.rank)
        taken = list(itertools.islice(filter(may_go, wanted), max(0, count)))
        gone = set(taken)
        self.tickets = [ticket for ticket in wanted if ticket not in gone]
        return taken


def settle(batch: list[Ticket[Work]], compute: Callable[[list[Work]], list[Any]]) -> None:
    """Compute a batch. If that fails, go one by one, so that only the bad item fails."""
    try:
        results = compute([ticket.work for ticket in batch])
    except Exception as error:
        if len(batch) == 1:
            batch[0].result.set_exception(error)
            return
    else:
        for ticket, result in zip(batch, results, strict=True):
            ticket.result.set_result(result)
        return
    for ticket in batch:  # out here, the error no longer holds the batch's memory
        settle([ticket], compute)
