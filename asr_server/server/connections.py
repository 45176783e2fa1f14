"""Bounds on connections, before and beneath any request.

Uvicorn's options do not reach these. It has no deadline for headers, answers large ones with 400,
and with `limit_concurrency` lets idle connections lock everyone else out.
"""

import asyncio
import logging
import os
import socket
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from asr_server.errors import AsrError, EngineUnavailable, HeadersTooLarge, Idle
from asr_server.server.errors import error_response
from asr_server.settings import Settings
from asr_server.system.portable import most_descriptors

LARGEST_FRAME = 24 * 2**20  # of a WebSocket: 15 MiB of audio in base64, and room to refuse more
SPARE_CONNECTIONS = 1024  # by default, beyond those that may hold work
SPARE_DESCRIPTORS = 192  # for refused connections, workers, libraries and the log
LINGER_SECONDS = 2  # closing with input unread would reset the connection, and lose the refusal
MOST_LINGERING = 64
GRACE_SECONDS = 1  # a connection that has been idle for less may have a request on its way
SLOW_PARSE_SECONDS = 0.005
SMALLEST_READ, LARGEST_READ = 2**11, 2**18  # bytes

log = logging.getLogger(__name__)


def server_config(app: ASGIApp, settings: Settings) -> uvicorn.Config:
    http: Any = partial(_Http, settings, _most_connections(settings), deque())
    trusted = os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")
    return uvicorn.Config(
        app,
        http=http,
        ws=_WebSocket,
        log_config=None,
        log_level="warning",
        access_log=False,
        forwarded_allow_ips=settings.trusted_proxies or trusted,
        h11_max_incomplete_event_size=1024 * settings.max_header_kb,
        timeout_keep_alive=75,  # longer than a proxy's, or it reuses a connection as we close it
        timeout_graceful_shutdown=2,
        ws_max_size=LARGEST_FRAME,
        ws_ping_interval=settings.dead_peer_seconds / 3,
        ws_ping_timeout=settings.dead_peer_seconds * 2 / 3,
        ws_per_message_deflate=False,  # audio does not shrink, and a small frame could be a bomb
    )


def set_socket_options(listener: socket.socket, settings: Settings) -> None:
    """Set the listener's TCP options, which its connections inherit."""
    patience = settings.dead_peer_seconds
    options = {
        "TCP_NODELAY": 1,  # without it, an answer's body waits 40 ms for its header's ACK
        "TCP_KEEPIDLE": max(1, patience / 3),
        "TCP_KEEPINTVL": max(1, patience / 6),
        "TCP_USER_TIMEOUT": 1000 * patience,  # for a peer that has gone, or takes nothing in
    }
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in options.keys() & vars(socket).keys():
        with suppress(OSError):  # not every system has each
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), round(options[name]))


def _most_connections(settings: Settings) -> int:
    """The limit on connections, fitted to the most descriptors that the system allows."""
    working = settings.max_requests + settings.max_live_connections
    wanted = settings.max_connections or working + SPARE_CONNECTIONS
    descriptors = most_descriptors()
    room = max(descriptors // 3, descriptors - settings.max_requests - SPARE_DESCRIPTORS)
    if 0 < room < wanted:
        log.warning("max_connections is lowered to %d. Raise `ulimit -n` to allow more.", room)
        return room
    return wanted


@contextmanager
def _fitting_reads(transport: Any) -> Iterator[None]:
    """Shrink a peer's reads while they are slow to parse, as thousands of tiny frames are."""
    started = time.perf_counter()
    yield
    is_slow = time.perf_counter() - started > SLOW_PARSE_SECONDS
    transport.max_size = SMALLEST_READ if is_slow else min(LARGEST_READ, 2 * transport.max_size)


class _Http(H11Protocol):
    """HTTP with `max_connections`, `header_seconds` and `max_header_kb`."""

    def __init__(
        self, settings: Settings, most_connections: int, lingering: deque[Any], **given: Any
    ) -> None:
        """All connections share `lingering`, which has the transports that were refused last."""
        super().__init__(**given)
        self._settings, self._most_connections = settings, most_connections
        self._lingering = lingering
        self._deadline: asyncio.TimerHandle | None = None
        self._is_refused = False
        self.idle_since = self.loop.time()

    @property
    def is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def is_spare(self) -> bool:
        has_work = self.is_serving or self.transport.get_write_buffer_size()
        return not has_work and self.loop.time() > self.idle_since + GRACE_SECONDS

    def connection_made(self, transport: Any) -> None:
        """Admit a connection. At the limit, the one that has been idle longest gives way."""
        super().connection_made(transport)
        transport.max_size = 8 * SMALLEST_READ
        self._await_request()
        if len(self.connections) <= self._most_connections:
            return
        if spare := [c for c in self.connections if isinstance(c, _Http) and c.is_spare]:
            self.connections.discard(oldest := min(spare, key=lambda each: each.idle_since))
            oldest.transport.abort()
        else:
            limit = f"max_connections is {self._most_connections}"
            self._refuse(EngineUnavailable(f"The server is full ({limit}). Try again shortly."))

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if not self._is_refused:
            self._await_request()
            with _fitting_reads(self.transport):
                super().data_received(data)

    def handle_events(self) -> None:
        super().handle_events()
        if self.is_serving or self.transport.get_protocol() is not self:  # or it is a WebSocket now
            self._clear_deadline()
        elif (
            self._deadline and self.conn.their_state is h11.IDLE and not self.conn.trailing_data[0]
        ):
            self._clear_deadline()  # the body of a refused request has ended
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

    def on_response_complete(self) -> None:
        self.idle_since = self.loop.time()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        if (
            self.conn.our_state is h11.IDLE
            and getattr(sys.exception(), "error_status_hint", 0) == 431
        ):
            self._refuse(HeadersTooLarge(self._settings.max_header_kb))
        elif self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            super().send_400_response(msg)
        else:
            self.transport.close()

    def _await_request(self) -> None:
        """Set the deadline for headers, or a refused request's body. More bytes do not move it."""
        if self._deadline is None and not self.is_serving:
            self._deadline = self.loop.call_later(self._settings.header_seconds, self._time_out)

    def _time_out(self) -> None:
        limit = f"{self._settings.header_seconds:g} s (header_seconds)"
        self._refuse(Idle(f"No whole request came in {limit}. Connect and send it again."))

    def _clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None

    def _refuse(self, error: AsrError) -> None:
        self._is_refused = True
        self._clear_deadline()
        self._deadline = self.loop.call_later(LINGER_SECONDS, self.transport.abort)
        self.connections.discard(self)
        self._lingering.append(self.transport)
        if len(self._lingering) > MOST_LINGERING:
            self._lingering.popleft().abort()
        if self.conn.our_state is h11.IDLE and not self.transport.is_closing():
            answer = error_response(error)
            status = HTTPStatus(answer.status_code)
            head = [f"HTTP/1.1 {status.value} {status.phrase}".encode(), b"connection: close"]
            head += map(b": ".join, answer.raw_headers)
            self.transport.write(b"\r\n".join([*head, b"", bytes(answer.body)]))
            with suppress(OSError):  # the peer has gone
                self.transport.write_eof()


class _WebSocket(WebSocketsSansIOProtocol):
    _heard_at = 0.0

    def data_received(self, data: bytes) -> None:
        self._heard_at = self.loop.time()
        with _fitting_reads(self.transport):
            super().data_received(data)

    def keepalive_timeout(self) -> None:
        """Drop a silent peer. A pong may wait behind audio, so any bytes are a sign of life."""
        if self.read_paused or self._heard_at > self.ping_sent_at:
            self.pong_timer = None
            self.schedule_ping()
        else:
            super().keepalive_timeout()
            self.transport.abort()

    def handle_ping(self) -> None:
        """Answer a ping, unless the peer reads nothing, so that pongs would pile up."""
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()

    def handle_cont(self, event: Frame) -> None:
        """Join fragments as they come. A list of tiny ones takes many times their size."""
        if len(self.frames) == 1:
            self.frames.append(bytearray())  # type: ignore[arg-type]
        self.frames[1] += event.data
        if event.fin:
            self.send_receive_event_to_app()
