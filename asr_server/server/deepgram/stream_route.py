"""The WebSocket /v1/listen: raw audio in, and results out."""

import asyncio
import hashlib
import json
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import APIRouter, WebSocket
from starlette.types import Message

from asr_server import fields
from asr_server.audio.raw import RawReader
from asr_server.errors import AsrError, InvalidOption, TooLarge
from asr_server.options import Options
from asr_server.pipeline import live
from asr_server.pipeline.turn_end import judged_turns
from asr_server.server.deepgram import bodies
from asr_server.server.deepgram.bodies import Body
from asr_server.server.deepgram.channel import Channel, error_message
from asr_server.server.deepgram.query import Query, warnings_for
from asr_server.server.errors import DEEPGRAM_PATH
from asr_server.server.live_socket import LiveSocket, Serving
from asr_server.server.peer_fields import refuse_hiding

THRESHOLD, PADDING_MS = 0.5, 300
MUTED_SECONDS = 3  # with no audio, after which a turn ends. Some clients send no silence
NORMAL_CLOSURE, SERVICE_RESTART = 1000, 1012
CHANGEABLE = ("filler_words", "numerals")


def stream_route(serving: Serving) -> APIRouter:
    router = APIRouter()

    @router.websocket(DEEPGRAM_PATH)
    async def listen(socket: WebSocket) -> None:
        """An error raised before `accept` refuses the handshake. Each channel takes a place."""
        await serving.access.check_key(socket)
        query = Query.of(socket.query_params)
        reader = RawReader(*query.raw_format(serving.settings.audio_limits))
        with ExitStack() as places:
            for _ in range(count := query.channels if query.multichannel else 1):
                places.enter_context(serving.admission.admit("max_live_connections"))
            stream = Stream(socket, serving, query, reader, count)
            if query.has_speakers:
                await stream.tell_speakers_apart()
            scheme = [each for each in socket.scope["subprotocols"] if each in ("token", "bearer")]
            headers = [(b"dg-request-id", socket.state.request_id.encode())]
            await socket.accept(scheme[0] if scheme else None, headers)
            await stream.run()

    return router


class Stream(LiveSocket):
    def __init__(
        self, socket: WebSocket, serving: Serving, query: Query, reader: RawReader, count: int
    ) -> None:
        super().__init__(socket, serving)
        self._query, self._reader, self._names = query, reader, serving.transcriber.pool.names
        self._id = socket.state.request_id
        shortest = query.endpointing if query.endpointing != "false" else 0
        self._rules = judged_turns(THRESHOLD, PADDING_MS, shortest_silence_ms=shortest)
        self._channels: dict[Channel, live.LiveSession] = {}
        for number in range(count):
            channel = Channel([number, count], query, self._id)
            session = self._channels[channel] = self.open_session(
                self._options(query),
                self._rules,
                partial(self._relay, channel),
                query.interim_results,
            )
            self._model = channel.model = session.model.name
            channel.warnings += warnings_for(socket.query_params)
        self._samples, self._digest = 0, hashlib.sha256()
        self._answered = asyncio.Event()

    async def tell_speakers_apart(self) -> None:
        for channel, session in self._channels.items():
            channel.warnings += await session.tell_speakers_apart()

    async def receive(self, message: Message) -> None:
        try:
            if (data := message.get("bytes")) is not None:
                await self._hear(data)
            else:
                await self._obey(self._parsed(message.get("text") or ""))
        except AsrError as error:
            await self.send_error(error)

    async def paused(self) -> None:
        await self._end_turns()

    async def send_error(self, error: AsrError) -> None:
        await self._send([error_message(error)])

    def _options(self, query: Query) -> Options:
        return replace(query.options(self._names), timing="segments")

    def _parsed(self, text: str) -> dict[str, Any]:
        if len(text) > 1024 * (most := self.settings.max_field_kb):
            raise TooLarge(f"The message is over {most} kB. Send audio in binary frames.")
        try:
            command = json.loads(text)
        except (ValueError, RecursionError):
            command = None
        return command if isinstance(command, dict) else {}

    async def _obey(self, command: dict[str, Any]) -> None:
        match command.get("type"):
            case "KeepAlive":
                self.note_use()
            case "Finalize":
                await self._end_turns()
                for channel, session in self._channels.items():
                    await self._send(channel.finalize(next(reversed(session.unfinished), None)))
            case "CloseStream":
                await self._end_turns()
                await self._close_stream()
            case "Configure":
                await self._send([self._configured(command) | {"request_id": self._id}])
            case _:
                raise InvalidOption(
                    "A text frame must be JSON, with the type KeepAlive, Finalize, CloseStream or "
                    "Configure. Send audio in binary frames."
                )

    async def _hear(self, data: bytes) -> None:
        for chunk in self.chunks(data, self._reader):
            self._digest.update(chunk)
            block = self._reader.decode(chunk)
            self._samples += block.shape[1]
            voices = block if self._query.multichannel else [block.mean(axis=0)]
            async with asyncio.TaskGroup() as group:
                for session, voice in zip(self._channels.values(), voices, strict=True):
                    group.create_task(session.hear(voice))
            await self._send_quiet()
        length = len(data) / self._reader.bytes_per_second
        self.pause_at = asyncio.get_running_loop().time() + length + MUTED_SECONDS

    async def _end_turns(self) -> None:
        for session in self._channels.values():
            if session.is_in_turn:
                await session.commit()

    async def _close_stream(self) -> None:
        while any(session.unfinished for session in self._channels.values()):
            self._answered.clear()
            await self._answered.wait()
        digest, count = self._digest.hexdigest(), len(self._channels)
        about = bodies.metadata(self._id, digest, self._samples, count, self._model)
        await self._send([{"type": "Metadata"} | about])
        await self.close(NORMAL_CLOSURE)

    def _configured(self, command: dict[str, Any]) -> Body:
        """Apply new keyterms and features. A change that is refused changes nothing."""
        try:
            refuse_hiding("features", features := command.get("features") or {})
            if not isinstance(features, dict) or features.keys() - CHANGEABLE:
                raise InvalidOption(f"features can change only {', '.join(CHANGEABLE)}.")
            terms = {} if command.get("keyterms") is None else {"keyterm": command["keyterms"]}
            query = fields.validated(Query, self._query.model_dump() | features | terms)
            for session in self._channels.values():
                session.update(self._options(query), self._rules)
        except AsrError as error:
            return {"type": "ConfigureFailure", "code": error.code, "description": str(error)}
        self._query = query
        return {"type": "ConfigureSuccess"}

    async def _relay(self, channel: Channel, event: live.Event) -> None:
        await self._send(channel.messages(event))
        if isinstance(event, live.Completed | live.Failed):
            await self._send_quiet()
            self._answered.set()
        if isinstance(event, live.Failed) and self._channels[channel].is_draining:
            await self.close(SERVICE_RESTART)  # so that the client connects again

    async def _send_quiet(self) -> None:
        for channel, session in self._channels.items():
            if not session.unfinished:
                await self._send(channel.quiet_until(self._samples))

    async def _send(self, messages: Iterable[Body]) -> None:
        for message in list(messages):
            await self.send_text(json.dumps(message))
