"""Give each request an id, a log line and a count, and end its work if the client hangs up.

Plain ASGI: Starlette's BaseHTTPMiddleware would hide the hang-up.
"""

import asyncio
import logging
import re
import time
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from asr_server.errors import EngineUnavailable
from asr_server.server.errors import describe, error_response
from asr_server.server.metrics import Metrics
from asr_server.server.openai.streaming import last_frame

HUNG_UP = 499  # nginx's status for it
_PROBES = ("/health", "/health/live", "/metrics")  # polled, so logged only with `verbose`

log = logging.getLogger("asr_server.requests")


class Observed:
    """The middleware that logs and counts requests.

    A route may leave `failure` (a status), `key_name` and `logged` (fields) in its state.
    """

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if re.fullmatch(r"[\w.:-]{1,128}", given, re.ASCII) else uuid.uuid4().hex
        state = scope.setdefault("state", {})
        state["request_id"] = request_id
        started, status, is_streaming = time.perf_counter(), 0, False

        async def sending(message: Message) -> None:
            nonlocal status, is_streaming
            if message["type"].endswith(("response.start", "accept")):
                status = message.get("status", 101)
                message.setdefault("headers", [])
                headers = MutableHeaders(scope=message)
                headers["x-request-id"] = request_id
                is_streaming = headers.get("content-type", "").startswith("text/event-stream")
            elif not message.get("more_body"):
                is_streaming = False
            await send(message)

        async def fail(error: Exception) -> None:
            if is_streaming:
                state["failure"] = describe(error)[0]
                await sending(last_frame(error))
            elif not status and scope["type"] == "http":
                await error_response(error, scope)(scope, receive, sending)

        try:
            if scope["type"] == "websocket":
                await self._app(scope, receive, sending)
            elif not await _until_hang_up(self._app, scope, receive, sending):
                status = HUNG_UP
        except asyncio.CancelledError:  # by the host, which is stopping, or has seen a hang-up
            await fail(EngineUnavailable("The server is shutting down. Send the request again."))
        except Exception as error:
            log.exception("Request %s failed", request_id)
            state["failure"] = 500
            await fail(error)
        finally:
            seconds = time.perf_counter() - started
            self._record(scope, request_id, state.get("failure") or status or HUNG_UP, seconds)
        return None

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        # The route's pattern: a path or query is the caller's text, and could hold a key.
        route = getattr(scope.get("route"), "path", "other")
        if route not in _PROBES:
            self._metrics.requests.labels(route, outcome(status), status).inc()
        if route not in _PROBES and status == 200:
            self._metrics.latency.labels(route).observe(seconds)
        fields = {
            "request_id": request_id,
            "client": (scope.get("client") or ["-"])[0],
            "method": scope.get("method", "GET"),
            "route": route,
            "status": status,
            "seconds": round(seconds, 3),
        } | scope["state"].get("logged", {})
        if name := scope["state"].get("key_name"):
            fields["key_name"] = name
            self._metrics.key_requests.labels(name, outcome(status)).inc()
            if scope["type"] == "http":  # a live session counts each turn as it ends
                self._metrics.key_audio.labels(name).inc(fields.get("audio_seconds", 0))
        level = logging.DEBUG if route in _PROBES else logging.INFO
        log.log(level, "request", extra={"fields": fields})


def outcome(status: int) -> str:
    named = {HUNG_UP: "hung_up", 429: "overloaded", 503: "unavailable"}
    return named.get(status) or ("ok" if status < 400 else "refused" if status < 500 else "failed")


async def _until_hang_up(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    """Run the app, and cancel it if the client goes before it is answered. True if it was."""
    uploaded, answered, headers = asyncio.Event(), False, Headers(scope=scope)
    unread: list[Message] = []
    if headers.get("content-length", "0") == "0" and "transfer-encoding" not in headers:
        unread.append(await receive())  # a route that expects no body would never ask for it
        if unread[0]["type"] == "http.disconnect":
            return False
        if not unread[0].get("more_body"):
            uploaded.set()

    async def receiving() -> Message:
        message = unread.pop() if unread else await receive()
        if message["type"] == "http.disconnect" and not answered:
            raise asyncio.CancelledError
        if not message.get("more_body"):
            uploaded.set()
        return message

    async def sending(message: Message) -> None:
        nonlocal answered
        answered = message["type"] == "http.response.body" and not message.get("more_body")
        await send(message)

    async def watch() -> None:
        await uploaded.wait()
        if (await receive())["type"] == "http.disconnect" and not answered:
            work.cancel()

    work = asyncio.ensure_future(app(scope, receiving, sending))
    watching = asyncio.create_task(watch())
    try:
        await work
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
    finally:
        watching.cancel()
    return answered
