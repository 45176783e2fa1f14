"""The loop that drives many windows: it alternates encoder batches with engine steps.

Work waits in this module's queues, ordered by `Rank`, and never in the engine's own queue.
"""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from asr_server.audio.window import Samples
from asr_server.errors import InvalidPrompt
from asr_server.models.base import Encoded, SupportsPairing, SupportsTranscription
from asr_server.models.tokens.engine.base import Engine
from asr_server.models.tokens.prompts import Generation, Prompt
from asr_server.options import Quality
from asr_server.sampling import Sampling
from asr_server.worker.scheduler.callers import Callers
from asr_server.worker.scheduler.order import FairClock, Rank

# A CPU is saturated by one window, and a larger batch would only delay the engine's next step.
ENCODER_BATCH = {"cpu": 1, "cuda": 16}
ALIGNMENTS_PER_STEP = 4
# A slow step costs much the same for any batch, so several windows are encoded before each.
# Such models have few rows, and their encoders need that many to keep a CPU busy.
ENCODINGS_PER_SLOW_STEP = 4
MOST_SEARCHES_WAITING = 2  # more would only take slots from other work

# While someone waits on a clip or a live turn, less urgent encoding gets this share of the time.
OUTRANKED_SHARE = 0.2

Work = TypeVar("Work")


@dataclass(frozen=True, eq=False)
class _Ticket(Generic[Work]):
    work: Work
    rank: Rank
    result: asyncio.Future[Any]  # cancelled when its caller is


class _Encoding(NamedTuple):
    samples: Samples
    short: bool
    pairing: Quality | None
    searched: bool  # a beam search is to decode it


class Batcher:
    def __init__(self, model: SupportsTranscription, engine: Engine) -> None:
        self._model = model
        self._engine = engine
        self._to_encode: list[_Ticket[_Encoding]] = []
        self._to_decode: list[_Ticket[tuple[Prompt, Sampling]]] = []
        self._to_align: list[_Ticket[Callable[[], Any]]] = []
        self._to_listen: list[_Ticket[Callable[[], Any]]] = []
        self._decoding: dict[str, _Ticket[None]] = {}
        self._keys = map(str, itertools.count())
        self._wake = asyncio.Event()
        self._outranked_from = 0.0  # when outranked work may next be encoded
        self._steps_without_result = 0
        self.clock = FairClock()
        self.callers = Callers()
        self.stage_seconds: dict[str, float] = defaultdict(float)

    async def encode(
        self,
        samples: Samples,
        short: bool,
        rank: Rank,
        pairing: Quality | None = None,
        searched: bool = False,
    ) -> Encoded:
        """With `pairing`, a model that can pairs its rows as far as that quality allows."""
        work = _Encoding(samples, short, pairing, searched)
        encoded: Encoded = await self._enqueue(self._to_encode, work, rank)
        return encoded

    async def decode(self, prompt: Prompt, sampling: Sampling, rank: Rank) -> Generation:
        generation: Generation = await self._enqueue(self._to_decode, (prompt, sampling), rank)
        return generation

    async def align(self, compute: Callable[[], Work], rank: Rank) -> Work:
        """Run one more pass of the model, in turn with the rest."""
        result: Work = await self._enqueue(self._to_align, compute, rank)
        return result

    async def listen(self, compute: Callable[[], Work], rank: Rank) -> Work:
        """Run the speaker model. It takes as long as an encoder, and gives way like one."""
        result: Work = await self._enqueue(self._to_listen, compute, rank)
        return result

    async def run(self) -> NoReturn:
        """Raises only if the engine does, after which the process must end."""
        while True:
            queues = (self._to_encode, self._to_decode, self._to_align, self._to_listen)
            if not (any(queues) or self._decoding):
                self._wake.clear()
                await self._wake.wait()
            with self._timed("align"):
                for ticket in _take(self._to_align, ALIGNMENTS_PER_STEP):
                    _settle([ticket], lambda work: [work[0]()])
            with self._timed("encode"):
                self._encode_batch()
            with self._timed("speakers"):
                self._listen_once()
            await self.callers.until_all_wait()
            with self._timed("decode"):
                self._admit()
                self._step()
            await self.callers.until_all_wait()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.stage_seconds[stage] += time.monotonic() - started

    async def _enqueue(self, queue: list[_Ticket[Work]], work: Work, rank: Rank) -> Any:
        queue.append(_Ticket(work, rank, asyncio.get_running_loop().create_future()))
        self._wake.set()
        return await self.callers.wait(queue[-1].result)

    def _busy(self) -> list[Rank]:
        return [t.rank for t in self._decoding.values()] + [t.rank for t in self._to_decode]

    def _encode_batch(self) -> None:
        busy, started = self._busy(), time.monotonic()
        batch = self._next_to_encode(busy)
        for way in {ticket.work[1:] for ticket in batch}:
            _settle([ticket for ticket in batch if ticket.work[1:] == way], self._encode_alike)
        self._note_served(batch, busy, started)

    def _listen_once(self) -> None:
        if not self._to_listen:
            return
        busy, started = self._busy(), time.monotonic()
        anyone = started >= self._outranked_from
        batch = _take(self._to_listen, 1, lambda t: anyone or not t.rank.is_outranked(busy))
        for ticket in batch:
            _settle([ticket], lambda work: [work[0]()])
        self._note_served(batch, busy, started)

    def _note_served(self, batch: list[_Ticket[Work]], busy: list[Rank], started: float) -> None:
        for ticket in batch:
            self.clock.serve(ticket.rank)
            if ticket.rank.is_outranked(busy):
                self._outranked_from = started + (time.monotonic() - started) / OUTRANKED_SHARE

    def _next_to_encode(self, busy: list[Rank]) -> list[_Ticket[_Encoding]]:
        """Embeddings are large, so none are made until the engine has room for them."""
        room = self._engine.slots - len(busy)
        spare = self._engine.slots // 8  # slots that long files leave free for newcomers
        searches = [ticket.rank for ticket in self._to_decode if ticket.work[1].beams > 1]
        outranked_may_go = time.monotonic() >= self._outranked_from

        def claim_room(ticket: _Ticket[_Encoding]) -> bool:
            nonlocal room, outranked_may_go
            rank, is_outranked = ticket.rank, ticket.rank.is_outranked(busy)
            ahead = sum(other < rank for other in searches) if ticket.work.searched else 0
            if room <= spare * rank.has_backlog or ahead >= MOST_SEARCHES_WAITING:
                return False
            if is_outranked and not outranked_may_go:
                return False
            room, outranked_may_go = room - 1, outranked_may_go and not is_outranked
            return True

        most = ENCODER_BATCH[self._engine.placement.device.type]
        count = max(most, ENCODINGS_PER_SLOW_STEP * self._engine.spec.slow_step)
        return _take(self._to_encode, min(room, count), claim_room)

    def _encode_alike(self, work: list[_Encoding]) -> list[Encoded]:
        clips, (_, short, pairing, _) = [each.samples for each in work], work[0]
        if pairing and isinstance(self._model, SupportsPairing):
            return self._model.encode_paired(clips, pairing)
        return self._model.encode(clips, short)

    def _admit(self) -> None:
        for key in [key for key, ticket in self._decoding.items() if ticket.result.cancelled()]:
            self._engine.abort(key)
            del self._decoding[key]
            self._steps_without_result = 0
        for ticket in _take(self._to_decode, len(self._to_decode)):
            is_full = len(self._decoding) >= self._engine.slots
            if is_full or not self._engine.has_room_for(ticket.work[1]):
                self._to_decode.append(ticket)
                continue
            key = next(self._keys)
            try:
                self._engine.add(key, *ticket.work)
                self._decoding[key] = _Ticket(None, ticket.rank, ticket.result)
            except InvalidPrompt as refusal:
                ticket.result.set_exception(refusal)

    def _step(self) -> None:
        ended = self._engine.step() if self._decoding else {}
        for key, generation in ended.items():
            self._decoding.pop(key).result.set_result(generation)
        self._steps_without_result = (
            self._steps_without_result + 1 if self._decoding and not ended else 0
        )
        if self._steps_without_result > 4 * self._engine.spec.context:  # no answer is that long
            raise RuntimeError("The engine takes steps, but finishes nothing")


def _take(
    queue: list[_Ticket[Work]],
    count: int,
    may_go: Callable[[_Ticket[Work]], bool] = lambda ticket: True,
) -> list[_Ticket[Work]]:
    """Remove and return the most urgent tickets that someone still waits for."""
    wanted = sorted((t for t in queue if not t.result.cancelled()), key=lambda ticket: ticket.rank)
    taken = list(itertools.islice(filter(may_go, wanted), max(0, count)))
    queue[:] = [ticket for ticket in wanted if ticket not in taken]
    return taken


def _settle(batch: list[_Ticket[Work]], compute: Callable[[list[Work]], list[Any]]) -> None:
    """Compute a batch. If that fails, go one by one, so that only the bad item fails."""
    try:
        results = compute([ticket.work for ticket in batch])
    except Exception as error:
        if len(batch) == 1:
            batch[0].result.set_exception(error)
            return
        for ticket in batch:
            _settle([ticket], compute)
    else:
        for ticket, result in zip(batch, results, strict=True):
            ticket.result.set_result(result)
