"""What every live protocol's WebSocket does: reading ahead, keys, idleness and metrics."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from asr_server.audio.live import TurnRules
from asr_server.audio.raw import RawReader
from asr_server.errors import AsrError, Idle, Unauthorized
from asr_server.options import Options
from asr_server.pipeline import live
from asr_server.pool.admission import Admission
from asr_server.server.access import Access
from asr_server.server.inbox import Inbox
from asr_server.server.metrics import Metrics
from asr_server.settings import Settings
from asr_server.transcriber import Transcriber
from asr_server.transcript import seconds

POLICY_VIOLATION = 1008  # a close code after which clients do not reconnect
CHECK_EVERY_SECONDS, REVOKED_FOR_SECONDS = 1, 3


class Serving(NamedTuple):
    transcriber: Transcriber
    access: Access
    admission: Admission
    metrics: Metrics
    settings: Settings


class LiveSocket(ABC):
    def __init__(self, socket: WebSocket, serving: Serving) -> None:
        self.socket, self.settings, self._serving = socket, serving.settings, serving
        self._sessions: list[live.LiveSession] = []
        self._transcribed = 0  # samples
        self._used_at = time.monotonic()
        self.pause_at: float | None = None  # when to call `paused`, by the event loop's clock

    @abstractmethod
    async def receive(self, message: Message) -> None: ...

    @abstractmethod
    async def send_error(self, error: AsrError) -> None: ...

    async def greet(self) -> None:  # noqa: B027
        """Send whatever the protocol opens with."""

    async def paused(self) -> None:  # noqa: B027
        """Called between messages, once `pause_at` has passed."""

    def open_session(
        self,
        options: Options,
        rules: TurnRules | None,
        relay: Callable[[live.Event], Awaitable[None]],
        partials: bool = True,
    ) -> live.LiveSession:
        """Call before `run`."""

        async def send(event: live.Event) -> None:
            self._count(event)
            await relay(event)

        transcriber, admission = self._serving.transcriber, self._serving.admission
        self._sessions.append(transcriber.live(options, rules, admission, send, partials))
        return self._sessions[-1]

    async def run(self) -> None:
        """Until the client goes, or WebSocketDisconnect is raised."""
        inbox = Inbox()
        try:
            await self.greet()
            async with asyncio.TaskGroup() as group:
                group.create_task(inbox.fill_from(self.socket))
                group.create_task(self._read(inbox))
                group.create_task(self._close_when_due())
                for session in self._sessions:
                    group.create_task(session.report())
        except* WebSocketDisconnect:
            pass
        finally:
            for session in self._sessions:
                session.close()
            self.socket.state.logged = {"audio_seconds": seconds(self._transcribed)}

    def note_use(self) -> None:
        self._used_at = time.monotonic()

    def chunks(self, data: bytes, reader: RawReader) -> Iterator[bytes]:
        """The audio in parts that each take a few milliseconds of work."""
        size = reader.bytes_per_second // 4
        for at in range(0, len(data), size):
            self.note_use()
            yield data[at : at + size]

    async def send_text(self, text: str) -> None:
        """Waits while the client does not read, so nothing queues up for it."""
        try:
            await self.socket.send_text(text)
        except RuntimeError:  # how Starlette and uvicorn refuse a send after the close
            raise WebSocketDisconnect from None

    async def close(self, code: int, reason: str = "") -> None:
        with suppress(RuntimeError):  # the client has closed it first
            await self.socket.close(code, reason)
        raise WebSocketDisconnect

    async def _read(self, inbox: Inbox) -> None:
        while True:
            try:
                is_timed = self.pause_at is not None and inbox.is_empty
                async with asyncio.timeout_at(self.pause_at if is_timed else None):
                    message = await inbox.next()
            except TimeoutError:
                self.pause_at = None
                await self.paused()
            else:
                await self.receive(message)

    async def _close_when_due(self) -> None:
        """Close the session once it is idle, or its key has been revoked."""
        patience = self.settings.live_idle_seconds
        try:
            while self._owes_text() or time.monotonic() < self._used_at + patience:
                await asyncio.sleep(CHECK_EVERY_SECONDS)
                await self._check_key()
            raise Idle(f"No audio came for {patience:g} s (live_idle_seconds). Connect again.")
        except AsrError as error:
            await self.send_error(error)
            await self.close(POLICY_VIOLATION, str(error))

    def _owes_text(self) -> bool:
        return any(session.owes_text for session in self._sessions)

    async def _check_key(self) -> None:
        try:
            await self._serving.access.check_key(self.socket)
        except Unauthorized:  # a key file is empty for a moment while it is written anew
            await asyncio.sleep(REVOKED_FOR_SECONDS)
            await self._serving.access.check_key(self.socket)

    def _count(self, event: live.Event) -> None:
        self.note_use()
        metrics, turn = self._serving.metrics, event.turn
        if isinstance(event, live.Completed):
            metrics.turns.labels("completed").inc()
            metrics.turn_latency.observe(time.perf_counter() - (turn.committed_at or 0))
            self._transcribed += turn.samples
            if name := getattr(self.socket.state, "key_name", None):
                metrics.key_audio.labels(name).inc(seconds(turn.samples))
        elif isinstance(event, live.Failed):
            metrics.turns.labels("failed" if turn.committed_at else "cleared").inc()
