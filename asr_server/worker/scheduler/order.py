"""The order in which windows get the model: by priority, and then fairly among recordings.

This is start-time fair queueing. The clock counts seconds of audio served, so the order does not
depend on how fast the machine is.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from asr_server.options import Priority

LEAD_SECONDS = 30  # on the clock, of work that someone waits for: it passes windows that are due


class Rank(NamedTuple):
    """A position in the queue. Lower ranks are served first."""

    priority: Priority = Priority.NORMAL
    due: float = 0.0  # on the fair clock
    bulk: bool = False  # its recording has other windows, so nobody waits on it alone
    has_backlog: bool = False  # some of those are in flight

    @property
    def is_patient(self) -> bool:
        """Whether nobody waits for this work alone."""
        return self.bulk or self.priority is Priority.LOW

    def outranks(self, other: "Rank") -> bool:
        return _urgency(self) < _urgency(other)


_urgency = attrgetter("priority", "bulk")


def most_urgent(ranks: Iterable[Rank]) -> Rank:
    """One that none of the others outranks. Of no ranks, one that outranks nothing."""
    return min(ranks, key=_urgency, default=Rank(max(Priority), bulk=True))


class FairClock:
    def __init__(self) -> None:
        self._now = dict.fromkeys(Priority, 0.0)

    def rank(self, priority: Priority, seconds: float, backlog: float, bulk: bool = False) -> Rank:
        """The rank of new work.

        `backlog` is the seconds of the same recording that are in flight before these.

        A new clip thus goes before a long file's queued windows, but cannot put them off for ever.
        """
        bulk = bulk or backlog > 0
        due = self._now[priority] + backlog + seconds - (0 if bulk else LEAD_SECONDS)
        return Rank(priority, due, bulk, backlog > 0)

    def serve(self, rank: Rank) -> None:
        end = rank.due + (0 if rank.bulk else LEAD_SECONDS)
        self._now[rank.priority] = max(self._now[rank.priority], end)
