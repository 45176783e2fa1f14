"""One WebSocket: OpenAI's client events drive a live session, and its events go back as frames."""

from typing import Any

from starlette.types import Message
from starlette.websockets import WebSocket

from asr_server.audio.raw import RawReader
from asr_server.errors import AsrError, InvalidOption
from asr_server.pipeline import live
from asr_server.pipeline.deltas import Deltas
from asr_server.server.live_socket import LiveSocket, Serving
from asr_server.server.openai.realtime import events
from asr_server.server.openai.realtime.session import LOGPROBS, Session, Transcription
from asr_server.server.peer_fields import check_peer_fields

SHORTEST_COMMIT_SECONDS = 0.1


class Connection(LiveSocket):
    def __init__(self, socket: WebSocket, serving: Serving) -> None:
        super().__init__(socket, serving)
        self._id = events.new_id("sess")
        check_peer_fields(socket.query_params.multi_items())  # only its refusals matter
        named = Transcription(model=socket.query_params.get("model", "")).model_dump()
        self._session = session = Session().updated({"audio": {"input": {"transcription": named}}})
        self._live = self.open_session(session.options, session.rules, self._relay)
        self._reader = RawReader(*session.audio.input.format.encoding)
        self._buffered_seconds = 0.0  # since the last commit
        self._deltas = Deltas()

    async def greet(self) -> None:
        await self._send_session("session.created")

    async def receive(self, message: Message) -> None:
        event: dict[str, Any] = {}
        try:
            await self._handle(event := events.parse(message, self.settings.max_field_kb))
        except AsrError as error:
            cause = event.get("event_id")
            cause = cause[:512] if isinstance(cause, str) else None
            await self._send("error", error=events.error_detail(error) | {"event_id": cause})

    async def send_error(self, error: AsrError) -> None:
        await self._send("error", error=events.error_detail(error))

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
        for chunk in self.chunks(data, self._reader):
            self._buffered_seconds += len(chunk) / self._reader.bytes_per_second
            await self._live.hear(self._reader.decode(chunk)[0])

    async def _commit(self) -> None:
        if self._buffered_seconds < SHORTEST_COMMIT_SECONDS - 1e-6:
            raise events.EmptyCommit(
                f"The buffer holds {1000 * self._buffered_seconds:.0f} ms of audio, and a commit "
                "needs 100. Append more first."
            )
        await self._live.commit()

    async def _relay(self, event: live.Event) -> None:
        frames = list(events.frames_for(event, self._deltas, LOGPROBS in self._session.include))
        if isinstance(event, live.Committed):
            self._buffered_seconds = 0
        elif isinstance(event, live.Completed | live.Failed):
            self._deltas = Deltas()
        for kind, fields in frames:
            await self._send(kind, **fields)

    async def _send_session(self, kind: str) -> None:
        model = self._live.model.name
        await self._send(kind, session=self._session.wire(self._id, model))

    async def _send(self, kind: str, **fields: Any) -> None:
        await self.send_text(events.frame(kind, **fields))
