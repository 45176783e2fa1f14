"""A live session: 16 kHz samples go in, and typed events come out. It knows no wire protocol."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass

from asr_server.audio.live import Boundary, TurnFinder, TurnRules
from asr_server.audio.window import Samples
from asr_server.errors import AsrError, EngineUnavailable, InvalidOption
from asr_server.options import Options
from asr_server.pipeline.excerpt import Excerpt
from asr_server.pipeline.pieces import PieceTranscriber
from asr_server.pipeline.turn import Turn
from asr_server.pool.admission import Admission
from asr_server.pool.model import Model

MOST_TURNS_WAITING = 8  # past this, `hear` waits, so that no client can pile up work


@dataclass(frozen=True)
class Event:
    turn: Turn


@dataclass(frozen=True)
class SpeechStarted(Event):
    sample: int  # counted from the session's first


@dataclass(frozen=True)
class SpeechStopped(Event):
    sample: int


class Committed(Event):
    """The turn has all its audio."""


@dataclass(frozen=True)
class Delta(Event):
    words: Excerpt


class Completed(Event):
    """The turn has all its text."""


@dataclass(frozen=True)
class Failed(Event):
    error: AsrError


class LiveSession:
    """One task calls `hear`, `commit` and `clear`, while another runs `report`."""

    def __init__(
        self,
        resolve: Callable[[Options], tuple[Model, Options]],
        options: Options,
        rules: TurnRules | None,
        admission: Admission,
        send: Callable[[Event], Awaitable[None]],
        partials: bool = True,
    ) -> None:
        """With no `rules`, turns end only on `commit`. A slow `send` holds the session up."""
        self._resolve = resolve
        model, options = resolve(options)
        model.require_healthy()
        self._transcriber = PieceTranscriber(model, options)
        self._finder = TurnFinder(rules)
        self._admission, self._send = admission, send
        self._partials = partials
        self._current: Turn | None = None
        self._unfinished: set[Turn] = set()
        self._queue: asyncio.Queue[Turn] = asyncio.Queue(MOST_TURNS_WAITING)
        self._last_committed: str | None = None

    @property
    def model(self) -> Model:
        return self._transcriber.model

    @property
    def is_in_turn(self) -> bool:
        return self._current is not None

    @property
    def owes_text(self) -> bool:
        return any(turn.committed_at or turn.waits_for_model for turn in self._unfinished)

    def update(self, options: Options, rules: TurnRules | None) -> None:
        """Another model or language also discards the language and the words of earlier turns."""
        model, options = self._resolve(options)
        if (model, options.languages) != (self.model, self._transcriber.options.languages):
            self._transcriber = PieceTranscriber(model, options)
        self._transcriber.options, self._finder.rules = options, rules

    async def hear(self, samples: Samples) -> None:
        for found in await asyncio.to_thread(list, self._finder.feed(samples)):
            turn = await self._turn()
            if not isinstance(found, Boundary):
                await turn.hear(found)
            elif found.starts:
                await self._send(SpeechStarted(turn, found.sample))
            else:
                await self._send(SpeechStopped(turn, found.sample))
                await self._end_turn()

    async def commit(self) -> None:
        for audio in self._finder.flush():
            await (await self._turn()).hear(audio)
        await self._end_turn()

    def clear(self) -> None:
        list(self._finder.flush())
        if self._current:
            self._current.abandon(InvalidOption("The turn's audio was cleared."))
        self._current = None

    async def report(self) -> None:
        """Send each turn's text, in the order of the turns, until cancelled."""
        while True:
            turn = await self._queue.get()
            try:
                async with aclosing(turn.deltas()) as deltas:
                    async for delta in deltas:
                        await self._send(Delta(turn, delta))
            except AsrError as error:
                if turn.committed_at or turn.text:  # otherwise the client expects nothing of it
                    await self._send(Failed(turn, error))
            else:
                await self._send(Completed(turn))
            self._unfinished.remove(turn)
            self._admission.live_turns.discard(turn)

    def close(self) -> None:
        self._admission.live_turns -= self._unfinished
        for turn in self._unfinished:
            turn.abandon(InvalidOption("The connection has closed."))

    async def _turn(self) -> Turn:
        if self._current is None:
            self._current = Turn(lambda: self._transcriber, self._partials)
            self._unfinished.add(self._current)
            if self._admission.draining:
                self._current.fail(EngineUnavailable("The server is shutting down."))
            else:
                self._admission.live_turns.add(self._current)
            await self._queue.put(self._current)
        return self._current

    async def _end_turn(self) -> None:
        turn = await self._turn()
        turn.commit(self._last_committed)
        self._current, self._last_committed = None, turn.id
        await self._send(Committed(turn))
        turn.end()
