"""Drive many windows through a conformer: packs for the encoder, and batches for the search."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from asr_server.audio.window import Samples
from asr_server.models.conformer.search import Emitted, Head, Wanted, search
from asr_server.transcript import SAMPLE_RATE
from asr_server.worker.scheduler import Queue, Rank, Scheduler, Ticket, settle

# The seconds in a pack, if all of its clips were as long as the longest. A CPU gains nothing from
# more than a window, and other callers wait for the pack.
PACK_SECONDS = {"cpu": 40, "cuda": 240}
# A transducer's step takes about as long for this many windows as for one.
SEARCHED_TOGETHER = 8


class Encoder(Protocol):
    engine: str
    device: str
    dtype: str

    def encode(self, clips: Sequence[Samples], stops_early: bool = False) -> list[Samples]:
        """Each clip's rows for the head. With `stops_early`, Granite gives its middle reading."""

    def release_memory(self) -> None: ...


class _Clip(NamedTuple):
    samples: Samples
    stops_early: bool


class Batcher:
    def __init__(
        self, encoder: Encoder, head: Head, spellings: Sequence[str], scheduler: Scheduler
    ) -> None:
        self._encoder, self._head, self._spellings = encoder, head, spellings
        self.scheduler = scheduler
        self._to_encode: Queue[_Clip] = scheduler.queue()
        self._to_search: Queue[Wanted] = scheduler.queue()
        scheduler.drive(self)

    async def encode(self, samples: Samples, stops_early: bool, rank: Rank) -> Any:
        """The rows, as the head has prepared them."""
        return await self._to_encode.submit(_Clip(samples, stops_early), rank)

    async def search(self, wanted: Wanted, rank: Rank) -> tuple[Emitted, ...]:
        emitted: tuple[Emitted, ...] = await self._to_search.submit(wanted, rank)
        return emitted

    def in_progress(self) -> list[Rank]:
        return [ticket.rank for ticket in self._to_search.tickets]

    async def step(self) -> None:
        scheduler = self.scheduler
        if pack := self._next_pack():
            with scheduler.timed("encode"), scheduler.serving(pack):
                settle(pack, self._encode)
            await scheduler.callers.until_all_wait()
        while self._is_time_to_search():
            if batch := self._to_search.take(len(self._to_search.tickets)):
                with scheduler.timed("decode"):
                    settle(batch, lambda work: search(self._head, self._spellings, work))
            await scheduler.callers.until_all_wait()

    def _next_pack(self) -> list[Ticket[_Clip]]:
        """The most urgent clip, and those of its priority that fit beside it."""
        room = PACK_SECONDS[self._encoder.device] * SAMPLE_RATE
        pack: list[Ticket[_Clip]] = []

        def fits(ticket: Ticket[_Clip]) -> bool:
            first = pack[0] if pack else ticket
            is_alike = ticket.work.stops_early == first.work.stops_early
            longest = max(len(each.work.samples) for each in (*pack, ticket))
            has_room = not pack or longest * (len(pack) + 1) <= room
            if is_alike and has_room and not first.rank.outranks(ticket.rank):
                pack.append(ticket)
            return ticket in pack

        return self._to_encode.take(len(self._to_encode.tickets), fits)

    def _encode(self, clips: list[_Clip]) -> list[Any]:
        outputs = self._encoder.encode([clip.samples for clip in clips], clips[0].stops_early)
        return list(map(self._head.prepared, outputs))

    def _is_time_to_search(self) -> bool:
        """A long recording's windows wait for each other, since nobody waits for one alone."""
        ranks = self.in_progress()
        is_urgent = not self._to_encode.tickets or not all(rank.bulk for rank in ranks)
        return bool(ranks) and (is_urgent or len(ranks) >= SEARCHED_TOGETHER)
