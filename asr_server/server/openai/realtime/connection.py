"""One WebSocket: OpenAI's client events drive a live session, and its events go back as frames."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from asr_server.audio.live import RawReader
from asr_server.errors import AsrError, Idle, InvalidOption, Unauthorized
from asr_server.pipeline import live
from asr_server.pool.admission import Admission
from asr_server.server.access import Access
from asr_server.server.metrics import Metrics
from asr_server.server.openai.realtime import events
from asr_server.server.openai.realtime.inbox import Inbox
from asr_server.server.openai.realtime.session import LOGPROBS, Session, Transcription
from asr_server.server.peer_fields import check_peer_fields
from asr_server.settings import Settings
from asr_server.transcriber import Transcriber
from asr_server.transcript import seconds

SHORTEST_COMMIT_SECONDS = 0.1
CHECK_EVERY_SECONDS, REVOKED_FOR_SECONDS = 1, 3


class Connection:
    def __init__(
        self,
        socket: WebSocket,
        transcriber: Transcriber,
        access: Access,
        admission: Admission,
        metrics: Metrics,
        settings: Settings,
    ) -> None:
        self._socket, self._metrics = socket, metrics
        self._access, self._settings = access, settings
        self._id = events.new_id("sess")
        check_peer_fields(socket.query_params.multi_items())  # only its refusals matter
        named = Transcription(model=socket.query_params.get("model", "")).model_dump()
        self._session = session = Session().updated({"audio": {"input": {"transcription": named}}})
        self._live = transcriber.live(session.options, session.rules, admission, self._relay)
        self._inbox = Inbox()
        self._reader = RawReader(*session.audio.input.format.encoding)
        self._buffered_seconds = 0.0  # since the last commit
        self._transcribed = 0  # samples
        self._used_at = time.monotonic()

    async def run(self) -> None:
        try:
            await self._send_session("session.created")
            async with asyncio.TaskGroup() as group:
                group.create_task(self._inbox.fill_from(self._socket))
                group.create_task(self._read())
                group.create_task(self._live.report())
                group.create_task(self._close_when_due())
        except* WebSocketDisconnect:
            pass
        finally:
            self._live.close()
            self._socket.state.logged = {"audio_seconds": seconds(self._transcribed)}

    async def _close_when_due(self) -> None:
        """Close the session once it is idle, or its key has been revoked."""
        patience = self._settings.live_idle_seconds
        try:
            while self._live.owes_text or time.monotonic() < self._used_at + patience:
                await asyncio.sleep(CHECK_EVERY_SECONDS)
                await self._check_key()
            raise Idle(f"No audio came for {patience:g} s (live_idle_seconds). Connect again.")
        except AsrError as error:
            await self._send("error", error=events.error_detail(error))
            with suppress(RuntimeError):  # the client has closed it first
                await self._socket.close(events.POLICY_VIOLATION, str(error))
        raise WebSocketDisconnect

    async def _check_key(self) -> None:
        try:
            await self._access.check_key(self._socket)
        except Unauthorized:  # a key file is empty for a moment while it is written anew
            await asyncio.sleep(REVOKED_FOR_SECONDS)
            await self._access.check_key(self._socket)

    async def _read(self) -> None:
        while True:
            message = await self._inbox.next()
            event: dict[str, Any] = {}
            try:
                await self._handle(event := events.parse(message, self._settings.max_field_kb))
            except AsrError as error:
                cause = event.get("event_id")
                cause = cause[:512] if isinstance(cause, str) else None
                await self._send("error", error=events.error_detail(error) | {"event_id": cause})

    async def _handle(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "input_audio_buffer.append":
                await self._append(events.audio_of(event))
            case "input_audio_buffer.commit":
                await self._commit()
            case "input_audio_buffer.clear":
                self._live.clear()
                self._buffered_seconds = 0
                await self._send("input_audio_buffer.cleared")
            case "session.update":
                self._update(self._session.updated(event.get("session")))
                await self._send_session("session.updated")
            case "transcription_session.update":
                raise InvalidOption(events.BETA, "type")
            case other:
                raise InvalidOption(
                    f"This server only transcribes, and takes no {other[:60]!r} event. It takes "
                    "session.update, and input_audio_buffer.append, .commit and .clear.",
                    "type",
                )

    def _update(self, session: Session) -> None:
        """Apply a session.update. An update that is refused changes nothing."""
        self._live.update(session.options, session.rules)
        if session.audio.input.format != self._session.audio.input.format:
            self._reader = RawReader(*session.audio.input.format.encoding)
        self._session = session

    async def _append(self, data: bytes) -> None:
        size = self._reader.bytes_per_second // 4  # a few milliseconds of work
        for chunk in (data[at : at + size] for at in range(0, len(data), size)):
            self._buffered_seconds += len(chunk) / self._reader.bytes_per_second
            self._used_at = time.monotonic()
            await self._live.hear(self._reader.decode(chunk))

    async def _commit(self) -> None:
        if self._buffered_seconds < SHORTEST_COMMIT_SECONDS - 1e-6:
            raise events.EmptyCommit(
                f"The buffer holds {1000 * self._buffered_seconds:.0f} ms of audio, and a commit "
                "needs 100. Append more first."
            )
        await self._live.commit()

    async def _relay(self, event: live.Event) -> None:
        committed_at, self._used_at = event.turn.committed_at, time.monotonic()
        match event:
            case live.Committed():
                self._buffered_seconds = 0
            case live.Completed():
                self._metrics.turns.labels("completed").inc()
                self._metrics.turn_latency.observe(time.perf_counter() - (committed_at or 0))
                self._transcribed += event.turn.samples
                if name := getattr(self._socket.state, "key_name", None):
                    self._metrics.key_audio.labels(name).inc(seconds(event.turn.samples))
            case live.Failed():
                self._metrics.turns.labels("failed" if committed_at else "cleared").inc()
        for kind, fields in events.frames_for(event, LOGPROBS in self._session.include):
            await self._send(kind, **fields)

    async def _send_session(self, kind: str) -> None:
        model = self._live.model.name
        await self._send(kind, session=self._session.wire(self._id, model))

    async def _send(self, kind: str, **fields: Any) -> None:
        """Send a frame. Waits while the client does not read, so nothing queues up for it."""
        try:
            await self._socket.send_text(events.frame(kind, **fields))
        except RuntimeError:  # how Starlette and uvicorn refuse a send after the close
            raise WebSocketDisconnect from None
