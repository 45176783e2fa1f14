"""OpenAI's transcript events, sent as windows finish."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from asr_server.errors import AsrError
from asr_server.server.errors import describe
from asr_server.server.responses import logged
from asr_server.system.offload import offload
from asr_server.text.words import spaced
from asr_server.transcript import Segment, Transcript, merged
from asr_server.transcripts.formats import render, to_json
from asr_server.transcripts.formats.layout import Layout

KEEP_ALIVE_SECONDS = 2

log = logging.getLogger(__name__)

Event = dict[str, Any]


class EventStream(Response):
    """The status waits for the first text or keep-alive, so that a bad file gets its 400."""

    def __init__(self, parts: AsyncGenerator[Transcript], layout: Layout) -> None:
        super().__init__()
        self._parts = parts
        self._layout = layout
        self._queue: asyncio.Queue[Event | str | Exception] = asyncio.Queue(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope.setdefault("state", {})  # for the request's log line
        # The pipeline has a task of its own. Inside the response's cancel scope, every await of
        # its clean-up would be cancelled.
        producing = asyncio.create_task(self._produce(state))
        try:
            first = None
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    first = await self._queue.get()
            if isinstance(first, Exception):
                raise first
            response = EventSourceResponse(
                self._frames(first, state),
                headers={"Cache-Control": "no-cache"},
                ping=KEEP_ALIVE_SECONDS,
                ping_message_factory=_keep_alive,
                sep="\n",
            )
            await response(scope, _never, send)
        finally:
            producing.cancel()
            await asyncio.wait([producing])

    async def _produce(self, state: dict[str, Any]) -> None:
        parts: list[Transcript] = []
        segments: list[Segment] = []
        try:
            async with aclosing(self._parts):
                async for part in self._parts:
                    for segment in part.segments:
                        for event in self._about(segment, segments):
                            await self._queue.put(event)
                        segments.append(segment)
                    parts.append(part)
            state["logged"] = logged(parts[-1])
            transcript = merged(parts)
            done = partial(render.last_event, transcript, self._layout)
            await self._queue.put(await offload(transcript.characters, done))
        except Exception as error:
            await self._queue.put(error)

    async def _frames(
        self, event: Event | str | Exception | None, state: dict[str, Any]
    ) -> AsyncIterator[ServerSentEvent]:
        while True:
            if isinstance(event, Exception):
                if not isinstance(event, AsrError):
                    log.error("A stream failed", exc_info=event)
                state["failure"], body = describe(event)
                event = {"type": "error"} | body
            if event is None:
                yield _keep_alive()
            elif isinstance(event, str):  # the last event, as JSON
                yield ServerSentEvent(event, sep="\n")
                return
            else:
                yield ServerSentEvent(json.dumps(event, ensure_ascii=False), sep="\n")
                if event["type"] == "error":
                    return
            event = await self._queue.get()

    def _about(self, segment: Segment, earlier: list[Segment]) -> Iterator[dict[str, Any]]:
        before = earlier[-1].text if earlier else ""
        delta: dict[str, Any] = {"type": "transcript.text.delta"}
        [delta["delta"]] = spaced([segment.text], before)
        if segment.speaker:
            delta["speaker"] = segment.speaker
        if "logprobs" in self._layout.include:
            delta["logprobs"] = [entry.wire() for entry in to_json.logprobs([segment])]
        if self._layout.response_format == "verbose_json":
            delta["segment"] = to_json.segments([segment], len(earlier), before)[0].wire()
        if self._layout.response_format == "diarized_json":
            [turn] = to_json.turns([segment], len(earlier))
            yield delta | {"segment_id": turn.id}
            yield turn.wire()
        else:
            yield delta


def last_frame(error: Exception) -> Message:
    """The error event for a stream that is cut off from outside."""
    event = ServerSentEvent(json.dumps({"type": "error"} | describe(error)[1]), sep="\n")
    return {"type": "http.response.body", "body": event.encode()}


def _keep_alive() -> ServerSentEvent:
    return ServerSentEvent(comment="keep-alive", sep="\n")


async def _never() -> Message:
    """The `Observed` middleware watches for a hang-up, and there can be only one listener."""
    return await asyncio.get_running_loop().create_future()  # type: ignore[no-any-return]
