"""The loop that drives many windows: it alternates encoder batches with engine steps.

Work waits here, in order of when it is due, and never in the engine's own queue.
"""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from asr_server.engine.base import Engine
from asr_server.errors import InvalidPrompt
from asr_server.families.base import Encoded, SupportsTranscription
from asr_server.prompts import Generation, Prompt
from asr_server.sampling import Sampling
from asr_server.window import Samples

# A CPU is saturated by one window, and each more would only delay the engine's next step.
ENCODER_BATCH = {"cpu": 1, "cuda": 16}

Work = TypeVar("Work")


@dataclass(frozen=True, eq=False)
class _Ticket(Generic[Work]):
    work: Work
    due: float
    result: asyncio.Future[Any]  # cancelled when its caller is


class Batcher:
    def __init__(self, model: SupportsTranscription, engine: Engine) -> None:
        self._model = model
        self._engine = engine
        self._to_encode: list[_Ticket[tuple[Samples, bool]]] = []
        self._to_decode: list[_Ticket[tuple[Prompt, Sampling]]] = []
        self._to_align: list[_Ticket[Callable[[], Any]]] = []
        self._decoding: dict[str, _Ticket[None]] = {}
        self._keys = map(str, itertools.count())
        self._wake = asyncio.Event()

    async def encode(self, samples: Samples, short: bool, due: float) -> Encoded:
        encoded: Encoded = await self._enqueue(self._to_encode, (samples, short), due)
        return encoded

    async def decode(self, prompt: Prompt, sampling: Sampling, due: float) -> Generation:
        generation: Generation = await self._enqueue(self._to_decode, (prompt, sampling), due)
        return generation

    async def align(self, compute: Callable[[], Work], due: float) -> Work:
        """Run one more pass of the model, in turn with the rest."""
        result: Work = await self._enqueue(self._to_align, compute, due)
        return result

    async def run(self) -> NoReturn:
        """Raises only if the engine does, after which the process must end."""
        while True:
            if not (self._to_encode or self._to_decode or self._decoding or self._to_align):
                self._wake.clear()
                await self._wake.wait()
            for ticket in _take(self._to_align, len(self._to_align)):
                _settle([ticket], lambda work: [work[0]()])
            self._encode_batch()
            await _let_callers_run()
            self._admit()
            self._step()
            await _let_callers_run()

    def _enqueue(self, queue: list[_Ticket[Work]], work: Work, due: float) -> asyncio.Future[Any]:
        queue.append(_Ticket(work, due, asyncio.get_running_loop().create_future()))
        self._wake.set()
        return queue[-1].result

    def _encode_batch(self) -> None:
        # Embeddings are large, so none are made until the engine has room for them.
        room = self._engine.slots - len(self._decoding) - len(self._to_decode)
        batch = _take(self._to_encode, min(room, ENCODER_BATCH[self._engine.placement.device.type]))
        for short in {ticket.work[1] for ticket in batch}:
            alike = [ticket for ticket in batch if ticket.work[1] == short]
            _settle(alike, lambda work: self._model.encode([clip for clip, _ in work], work[0][1]))

    def _admit(self) -> None:
        for key in [key for key, ticket in self._decoding.items() if ticket.result.cancelled()]:
            self._engine.abort(key)
            del self._decoding[key]
        for ticket in _take(self._to_decode, self._engine.slots - len(self._decoding)):
            key = next(self._keys)
            try:
                self._engine.add(key, *ticket.work)
                self._decoding[key] = _Ticket(None, ticket.due, ticket.result)
            except InvalidPrompt as refusal:
                ticket.result.set_exception(refusal)

    def _step(self) -> None:
        if self._decoding:
            for key, generation in self._engine.step().items():
                self._decoding.pop(key).result.set_result(generation)


def _take(queue: list[_Ticket[Work]], count: int) -> list[_Ticket[Work]]:
    """Remove and return the most urgent tickets that someone still waits for."""
    wanted = sorted((t for t in queue if not t.result.cancelled()), key=lambda ticket: ticket.due)
    count = max(0, count)
    queue[:] = wanted[count:]
    return wanted[:count]


def _settle(batch: list[_Ticket[Work]], compute: Callable[[list[Work]], list[Any]]) -> None:
    """Compute a batch. If that fails, go one by one, so that only the culprit fails."""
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


async def _let_callers_run() -> None:
    for _ in range(5):  # a result passes through a few nested tasks before it asks for more
        await asyncio.sleep(0)
