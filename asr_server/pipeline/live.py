"""A live session: 16 kHz samples go in, and typed events come out. It knows no wire protocol."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from asr_server.audio.live import STEP, Boundary, TurnFinder, TurnRules
from asr_server.audio.smart_turn import smart_turn
from asr_server.audio.window import Samples, Window
from asr_server.errors import AsrError, EngineUnavailable, InvalidOption
from asr_server.options import Options
from asr_server.pipeline.pieces import PieceTranscriber
from asr_server.pipeline.turn import Piece, Result, Turn
from asr_server.pipeline.turn_end import needed_silence
from asr_server.pool.admission import Admission
from asr_server.pool.model import Model
from asr_server.transcript import SAMPLE_RATE

if TYPE_CHECKING:
    from asr_server.diarization.live_speakers import LiveSpeakers

MOST_TURNS_WAITING = 8  # past this, `hear` waits, so that no client can pile up work


@dataclass(frozen=True)
class Event:
    turn: Turn


@dataclass(frozen=True)
class SpeechStarted(Event):
    sample: int  # counted from the session's first
    padding: int  # samples from there to the speech


@dataclass(frozen=True)
class SpeechStopped(Event):
    sample: int


class Committed(Event):
    """The turn has all its audio."""


@dataclass(frozen=True)
class Heard(Event):
    result: Result


class Completed(Event):
    """The turn has all its text."""


@dataclass(frozen=True)
class Failed(Event):
    error: AsrError


class _Pause(NamedTuple):
    draft: Piece
    needed: asyncio.Task[float]  # the seconds of silence that are to end the turn
    began: float  # by time.monotonic, had the audio come in real time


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
        self._pause: _Pause | None = None
        self._speakers: LiveSpeakers | None = None
        self._admission, self._send = admission, send
        self._partials = partials
        self._current: Turn | None = None
        self._unfinished: list[Turn] = []
        self._queue: asyncio.Queue[Turn] = asyncio.Queue(MOST_TURNS_WAITING)
        self._last_committed: str | None = None
        self._prepare(rules)

    @property
    def model(self) -> Model:
        return self._transcriber.model

    @property
    def is_in_turn(self) -> bool:
        return self._current is not None

    @property
    def is_draining(self) -> bool:
        return self._admission.draining

    @property
    def unfinished(self) -> list[Turn]:
        """In order."""
        return list(self._unfinished)

    @property
    def owes_text(self) -> bool:
        return any(turn.committed_at or turn.waits_for_model for turn in self._unfinished)

    def update(self, options: Options, rules: TurnRules | None) -> None:
        """Another model or language also discards the language and the words of earlier turns."""
        model, options = self._resolve(options)
        if (model, options.languages) != (self.model, self._transcriber.options.languages):
            self._transcriber = PieceTranscriber(model, options)
        self._transcriber.options, self._finder.rules = options, rules
        self._prepare(rules)
        if self._current:
            self._current.drop_draft()

    async def tell_speakers_apart(self) -> list[str]:
        """Give each final word a speaker. This may fetch a model, whose warnings are returned."""
        from asr_server.diarization.live_speakers import LiveSpeakers  # SciPy takes 30 MB

        self._transcriber.speaker_model = found = await self.model.speaker_model.get()
        self._speakers = LiveSpeakers(found)
        return list(found.warnings)

    async def hear(self, samples: Samples) -> None:
        for step in await asyncio.to_thread(self._finder.steps, samples):
            for found in self._finder.take(step):
                await self._take(found)
            if await self._sounds_finished():
                await self._take(self._finder.end_turn())

    async def commit(self) -> None:
        for audio in self._finder.flush():
            await self._take(audio)
        await self._end_turn()

    def clear(self) -> None:
        list(self._finder.flush())
        if self._current:
            self._current.abandon(InvalidOption("The turn's audio was cleared."))
        self._current = None
        self._forget_pause()

    async def report(self) -> None:
        """Send each turn's text, in the order of the turns, until cancelled."""
        while True:
            turn = await self._queue.get()
            try:
                async with aclosing(turn.results()) as results:
                    async for result in results:
                        await self._send(Heard(turn, await self._with_speakers(result)))
                end: Event = Completed(turn)
            except AsrError as error:
                end = Failed(turn, error)
            self._unfinished.remove(turn)
            try:
                await self._send(end)
            finally:
                self._admission.live_turns.discard(turn)

    def close(self) -> None:
        self._admission.live_turns -= set(self._unfinished)
        self._forget_pause()
        for turn in self._unfinished:
            turn.abandon(InvalidOption("The connection has closed."))

    def _prepare(self, rules: TurnRules | None) -> None:
        if rules and rules.patience:
            smart_turn.prepare()

    async def _take(self, found: Boundary | Window) -> None:
        turn, rules = await self._turn(), self._finder.rules
        if not isinstance(found, Boundary):
            await turn.hear(found, rules.quiet if rules else None)
        elif found.starts:
            await self._send(SpeechStarted(turn, found.sample, found.padding))
        else:
            await self._send(SpeechStopped(turn, found.sample))
            await self._end_turn()

    async def _sounds_finished(self) -> bool:
        """Whether the turn's pause is by now as long as its words and its sound call for."""
        turn, rules, silence = self._current, self._finder.rules, self._finder.silence_seconds
        if self._pause and not (turn and turn.draft is self._pause.draft):
            self._forget_pause()
        if not (turn and turn.draft and rules and rules.patience):
            return False
        if not self._pause:
            needed = asyncio.create_task(needed_silence(turn.draft, turn.last_piece))
            self._pause = _Pause(turn.draft, needed, time.monotonic() - silence)
        # Until the next step is due. So audio that comes too fast is judged as it would be live.
        due = self._pause.began + silence + STEP / SAMPLE_RATE
        await asyncio.wait([needed := self._pause.needed], timeout=max(0, due - time.monotonic()))
        is_long_enough = needed.done() and silence >= rules.patience * needed.result()
        return is_long_enough and 1000 * silence >= rules.shortest_silence_ms

    def _forget_pause(self) -> None:
        if self._pause:
            self._pause.needed.cancel()
        self._pause = None

    async def _with_speakers(self, result: Result) -> Result:
        if not (self._speakers and result.is_final):
            return result
        outcome = result.outcome
        segments = await asyncio.to_thread(self._speakers.label, outcome.segments, outcome.voices)
        return result._replace(outcome=replace(outcome, segments=segments))

    async def _turn(self) -> Turn:
        if self._current is None:
            self._current = Turn(lambda: self._transcriber, self._partials)
            self._unfinished.append(self._current)
            if self._admission.draining:
                self._current.fail(EngineUnavailable("The server is shutting down."))
            else:
                self._admission.live_turns.add(self._current)
            await self._queue.put(self._current)
        return self._current

    async def _end_turn(self) -> None:
        turn = await self._turn()
        turn.commit(self._last_committed)
        self._forget_pause()
        self._current, self._last_committed = None, turn.id
        await self._send(Committed(turn))
        turn.end()
