"""OpenAI's transcript events, sent as windows finish."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from asr_server.api.errors import describe
from asr_server.errors import AsrError
from asr_server.formats import render, to_json
from asr_server.request import Request
from asr_server.text import spaced
from asr_server.transcript import Segment, Transcript, merged, seconds

KEEP_ALIVE_SECONDS = 2

log = logging.getLogger(__name__)


class EventStream(Response):
    """The status waits for the first text, or the first keep-alive, so a bad file gets its 400."""

    def __init__(self, parts: AsyncGenerator[Transcript], request: Request) -> None:
        super().__init__()
        self._parts = parts
        self._request = request
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope.setdefault("state", {})  # for the request's log line
        parts: list[Transcript] = []
        segments: list[Segment] = []
        try:
            while part := await self._next_part(send):
                for segment in part.segments:
                    await self._send(send, *map(_event, self._about(segment, segments)))
                    segments.append(segment)
                parts.append(part)
            state.setdefault("logged", {})["audio_seconds"] = seconds(parts[-1].duration)
            last = await asyncio.to_thread(self._done, merged(parts))
        except Exception as error:
            if not self._started:
                raise
            if not isinstance(error, AsrError):
                log.exception("A stream failed")
            state["failure"], body = describe(error)
            last = {"type": "error"} | body
        finally:
            await self._parts.aclose()
        await self._send(send, _event(last))
        await send({"type": "http.response.body", "body": b""})

    async def _next_part(self, send: Send) -> Transcript | None:
        waiting = asyncio.ensure_future(anext(self._parts, None))
        try:
            while not (await asyncio.wait([waiting], timeout=KEEP_ALIVE_SECONDS))[0]:
                await self._send(send, b": keep-alive\n\n")
            return waiting.result()
        finally:
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)

    async def _send(self, send: Send, *chunks: bytes) -> None:
        if not self._started:
            self._started = True
            headers = [
                (b"content-type", b"text/event-stream; charset=utf-8"),
                (b"cache-control", b"no-cache"),
                (b"x-accel-buffering", b"no"),  # nginx
            ]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"".join(chunks), "more_body": True})

    def _about(self, segment: Segment, earlier: list[Segment]) -> Iterator[dict[str, Any]]:
        before = earlier[-1].text if earlier else ""
        delta: dict[str, Any] = {"type": "transcript.text.delta"}
        [delta["delta"]] = spaced([segment.text], before)
        if "logprobs" in self._request.include:
            delta["logprobs"] = [entry.wire() for entry in to_json.logprobs([segment])]
        if self._request.response_format == "verbose_json":
            delta["segment"] = to_json.segments([segment], len(earlier), before)[0].wire()
        if self._request.response_format == "diarized_json":
            [turn] = to_json.turns([segment], len(earlier))
            yield delta | {"segment_id": turn.id}
            yield turn.wire()
        else:
            yield delta

    def _done(self, transcript: Transcript) -> dict[str, Any]:
        body = render.as_body(render.with_format_warnings(transcript, self._request), self._request)
        used = transcript.counts
        inputs = {kind: used[kind] for kind in ("audio_tokens", "text_tokens")}
        usage = {
            "type": "tokens",  # the only form that this event may have
            "input_tokens": sum(inputs.values()),
            "input_token_details": inputs,
            "output_tokens": used["output_tokens"],
            "total_tokens": sum(inputs.values()) + used["output_tokens"],
        }
        return {"type": "transcript.text.done"} | body.wire() | {"usage": usage}


def _event(payload: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(payload, ensure_ascii=False)}\n\n".encode()
