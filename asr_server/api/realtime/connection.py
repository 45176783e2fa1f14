"""One live connection. One task reads its events, and another tells its turns' text, in order."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from asr_server.api.admission import Admission
from asr_server.api.metrics import Metrics
from asr_server.api.realtime import events
from asr_server.api.realtime.events import TRANSCRIPTION
from asr_server.api.realtime.inbox import Inbox
from asr_server.api.realtime.session import LOGPROBS, Session, Transcription
from asr_server.audio.live import Boundary, RawDecoder, TurnFinder
from asr_server.errors import AsrError, EngineUnavailable, InvalidOption
from asr_server.formats.subtitles import milliseconds
from asr_server.pipeline.catalog import Catalog
from asr_server.pipeline.turn import Thread, Turn
from asr_server.settings import Settings
from asr_server.window import Window

MOST_TURNS_WAITING = 8  # past this no more events are handled, so no client can pile up work
SHORTEST_COMMIT_SECONDS = 0.1


@dataclass(eq=False)
class _Item:
    turn: Turn
    id: str = field(default_factory=lambda: events.new_id("item"))
    previous: str | None = None
    committed_at: float | None = None


class Connection:
    def __init__(
        self,
        socket: WebSocket,
        catalog: Catalog,
        admission: Admission,
        metrics: Metrics,
        settings: Settings,
    ) -> None:
        self._socket, self._catalog, self._metrics = socket, catalog, metrics
        self._admission, self._most_field_kb = admission, settings.max_field_kb
        self._id = events.new_id("sess")
        named = Transcription(model=socket.query_params.get("model", "")).model_dump()
        self._session = Session().updated({"audio": {"input": {"transcription": named}}})
        self._model = catalog.resolve(self._session.request)
        self._model[0].worker.require_healthy()
        self._inbox = Inbox()
        self._decoder = RawDecoder(*self._session.audio.input.format.encoding)
        self._finder = TurnFinder(self._session.rules)
        self._buffered_seconds = 0.0  # since the last commit
        self._current: _Item | None = None
        self._unfinished: set[_Item] = set()
        self._queue: asyncio.Queue[_Item] = asyncio.Queue(MOST_TURNS_WAITING)
        self._last_committed: str | None = None
        self._language: str | None = None
        self._thread = Thread()

    async def run(self) -> None:
        try:
            await self._send_session("session.created")
            async with asyncio.TaskGroup() as group:
                group.create_task(self._inbox.fill_from(self._socket))
                group.create_task(self._read())
                group.create_task(self._tell())
        except* WebSocketDisconnect:
            pass
        finally:
            self._admission.live_turns -= self._unfinished
            for item in self._unfinished:
                item.turn.abandon(InvalidOption("The connection has closed."))

    async def _read(self) -> None:
        while True:
            message = await self._inbox.next()
            event: dict[str, Any] = {}
            try:
                await self._handle(event := events.parse(message, self._most_field_kb))
            except AsrError as error:
                cause = event.get("event_id")
                cause = cause[:512] if isinstance(cause, str) else None
                await self._send("error", error=events.error_detail(error) | {"event_id": cause})

    async def _handle(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "input_audio_buffer.append":
                await self._append(events.audio_of(event))
            case "input_audio_buffer.commit":
                await self._commit_as_asked()
            case "input_audio_buffer.clear":
                await self._clear()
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
        """All or nothing."""
        self._model = self._catalog.resolve(session.request)
        if session.audio.input.format != self._session.audio.input.format:
            self._decoder = RawDecoder(*session.audio.input.format.encoding)
        self._session, self._finder.rules = session, session.rules

    async def _append(self, data: bytes) -> None:
        size = self._decoder.bytes_per_second // 4  # a few milliseconds of work
        for chunk in (data[at : at + size] for at in range(0, len(data), size)):
            self._buffered_seconds += len(chunk) / self._decoder.bytes_per_second
            for found in self._finder.feed(self._decoder.decode(chunk)):
                await (self._hear(found) if isinstance(found, Window) else self._cross(found))
            await asyncio.sleep(0)

    async def _hear(self, audio: Window) -> None:
        await (await self._item()).turn.hear(audio)

    async def _cross(self, boundary: Boundary) -> None:
        id, at = (await self._item()).id, milliseconds(boundary.sample)
        if boundary.starts:
            await self._send("input_audio_buffer.speech_started", item_id=id, audio_start_ms=at)
        else:
            await self._send("input_audio_buffer.speech_stopped", item_id=id, audio_end_ms=at)
            await self._commit()

    async def _item(self) -> _Item:
        if self._current is None:
            self._current = _Item(Turn(lambda: self._model, self._language, self._thread))
            self._unfinished.add(self._current)
            if self._admission.draining:
                self._current.turn.fail(EngineUnavailable("The server is shutting down."))
            else:
                self._admission.live_turns.add(self._current)
            await self._queue.put(self._current)
        return self._current

    async def _commit_as_asked(self) -> None:
        if self._buffered_seconds < SHORTEST_COMMIT_SECONDS - 1e-6:
            raise events.EmptyCommit(
                f"The buffer holds {1000 * self._buffered_seconds:.0f} ms of audio, and a commit "
                "needs 100. Append more first."
            )
        for audio in self._finder.flush():
            await self._hear(audio)
        await self._commit()

    async def _commit(self) -> None:
        item = await self._item()
        item.previous, item.committed_at = self._last_committed, time.perf_counter()
        self._current, self._last_committed, self._buffered_seconds = None, item.id, 0
        after = {"previous_item_id": item.previous}
        await self._send("input_audio_buffer.committed", item_id=item.id, **after)
        await self._send("conversation.item.added", item=events.item(item.id), **after)
        item.turn.end()

    async def _clear(self) -> None:
        list(self._finder.flush())
        if self._current:
            self._current.turn.abandon(InvalidOption("The turn's audio was cleared."))
        self._current, self._buffered_seconds = None, 0
        await self._send("input_audio_buffer.cleared")

    async def _tell(self) -> None:
        while True:
            item = await self._queue.get()
            about = {"item_id": item.id, "content_index": 0}
            try:
                async with aclosing(item.turn.deltas()) as deltas:
                    async for delta in deltas:
                        await self._send(f"{TRANSCRIPTION}.delta", **about, delta=delta)
            except AsrError as error:
                if item.committed_at or item.turn.text:  # or the client awaits nothing of it
                    self._metrics.turns.labels("failed" if item.committed_at else "cleared").inc()
                    detail = events.error_detail(error)
                    await self._send(f"{TRANSCRIPTION}.failed", **about, error=detail)
            else:
                await self._complete(item, about)
            self._unfinished.remove(item)
            self._admission.live_turns.discard(item)

    async def _complete(self, item: _Item, about: dict[str, Any]) -> None:
        self._language = item.turn.language
        self._metrics.turns.labels("completed").inc()
        self._metrics.turn_latency.observe(time.perf_counter() - (item.committed_at or 0))
        fields = events.completed(item.turn, LOGPROBS in self._session.include)
        await self._send(f"{TRANSCRIPTION}.completed", **about, **fields)
        done = events.item(item.id, item.turn.text)
        await self._send("conversation.item.done", item=done, previous_item_id=item.previous)

    async def _send_session(self, kind: str) -> None:
        await self._send(kind, session=self._session.wire(self._id, self._model[0].checkpoint.name))

    async def _send(self, kind: str, **fields: Any) -> None:
        """Waits while the client does not read, so nothing queues up for it."""
        try:
            await self._socket.send_text(events.frame(kind, **fields))
        except RuntimeError:  # how Starlette and uvicorn refuse a send after the close
            raise WebSocketDisconnect from None
