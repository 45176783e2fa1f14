"""Callers who hold connections, and pages that are not ours. Each limit here is short."""

import base64
import json
import select
import time
from contextlib import ExitStack
from socket import IPPROTO_TCP, TCP_NODELAY, create_connection

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from asr_server.cli.serve import _listen
from asr_server.settings import Settings
from tests.support.media import wav
from tests.support.server import form_around, started_stand_in, wait_for
from tests.support.speech import silence

CONNECTIONS = 12
SETTINGS = {
    "ASR_HEADER_SECONDS": "2",
    "ASR_MAX_CONNECTIONS": str(CONNECTIONS),
    "ASR_DEAD_PEER_SECONDS": "3",
    "ASR_LIVE_IDLE_SECONDS": "6",
    "ASR_CORS_ORIGINS": "https://app.example",
}
HEALTH = b"GET /health HTTP/1.1\r\nHost: test\r\n"
HANDSHAKE = (
    b"GET /v1/realtime HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


@pytest.fixture(scope="module")
def strict():
    with started_stand_in(variables=SETTINGS) as running:
        yield running.wait_until_ready()
    assert "Traceback" not in running.last_log


def all_of(connection):
    return b"".join(iter(lambda: connection.recv(65_536), b""))


@pytest.mark.parametrize("size", [70_000, 5_000_000])
def test_large_headers_get_431(strict, size):
    refusal = strict.http.get("/health", headers={"x-padding": "a" * size})
    assert refusal.status_code == 431 and "max_header_kb" in refusal.json()["error"]["message"]
    assert strict.http.get("/health", headers={"x-padding": "a" * 30_000}).status_code == 200


@pytest.mark.parametrize("opening", [b"", HEALTH, HEALTH + b"\r\n" + HEALTH])
@pytest.mark.slow
def test_a_connection_that_sends_nothing_or_trickles_is_closed(strict, opening):
    with strict.connect() as connection:
        connection.sendall(opening)
        answers = b""
        for _ in range(200):
            if select.select([connection], [], [], 0.2)[0]:
                answers += (received := connection.recv(4096))
                if not received:
                    break
            elif opening:
                connection.sendall(b"a")
        assert b" 408 " in answers and b"header_seconds" in answers


@pytest.mark.slow
def test_a_slow_and_steady_upload_passes(strict):
    body = form_around(wav(silence(2)))
    with strict.raw(len(body), "Connection: close") as connection:
        for at in range(0, len(body), 5000):
            time.sleep(0.4)
            connection.sendall(body[at : at + 5000])
        assert b" 200 " in all_of(connection)


@pytest.mark.slow
def test_idle_connections_give_way_and_working_ones_do_not(strict):
    def upload():
        connection = held.enter_context(strict.raw(1000, "Expect: 100-continue"))
        return connection if b" 100 " in connection.recv(4096) else None

    with ExitStack() as held:
        for _ in range(3 * CONNECTIONS):
            held.enter_context(strict.connect())
        uploads = [wait_for(upload, 20) for _ in range(CONNECTIONS)]
        with strict.connect() as connection:
            connection.sendall(HEALTH + b"\r\n")
            assert b"max_connections" in all_of(connection)
        assert select.select(uploads, [], [], 0)[0] == []
    wait_for(lambda: strict.http.get("/health").is_success)


@pytest.mark.slow
def test_a_connection_outlives_the_body_of_a_refused_request(strict):
    with strict.raw(1000, "Origin: https://evil.example") as connection:
        refusal = b""
        while not refusal.endswith(b"}}"):
            refusal += connection.recv(4096)
        connection.sendall(bytes(1000))
        time.sleep(3)
        connection.sendall(HEALTH + b"Connection: close\r\n\r\n")
        assert all_of(connection).startswith(b"HTTP/1.1 200")


@pytest.mark.slow
def test_a_live_peer_that_answers_no_ping_loses_its_slot(strict):
    with strict.connect() as connection:
        connection.sendall(HANDSHAKE)
        frames = all_of(connection)
    assert b"session.created" in frames and b"live_idle_seconds" not in frames
    wait_for(lambda: not strict.metric("asr_live_connections"))


@pytest.mark.slow
def test_only_audio_keeps_a_live_session_open(strict):
    quiet = {"type": "input_audio_buffer.append", "audio": base64.b64encode(bytes(4800)).decode()}
    with strict.websocket() as idle, strict.websocket() as used:
        assert "session.created" in idle.recv() and "session.created" in used.recv()
        while strict.metric("asr_live_connections") == 2:
            used.send(json.dumps(quiet))
            time.sleep(0.3)
        assert "live_idle_seconds" in json.loads(idle.recv())["error"]["message"]
        with pytest.raises(ConnectionClosedError):
            idle.recv()
        used.send(iter(json.dumps({"type": "input_audio_buffer.clear"})))  # in fragments
        assert "cleared" in used.recv()


@pytest.mark.parametrize(
    ("headers", "named"),
    [
        ({"Origin": "https://evil.example"}, "cors_origins"),
        ({"Origin": "null"}, "cors_origins"),
        ({"Origin": "http://127.0.0.1:1"}, "cors_origins"),
        ({"Host": "evil.example:{port}", "Origin": "http://evil.example:{port}"}, "allowed_hosts"),
        ({"Host": "evil.example"}, "allowed_hosts"),
        ({"Host": "localhost.evil.example:{port}"}, "allowed_hosts"),
        ({"Host": "evil.example:{port}", "X-Forwarded-For": "192.0.2.1"}, "allowed_hosts"),
        ({"Host": "evil.example:1", "X-Forwarded-For": "192.0.2.1"}, "allowed_hosts"),
        ({"X-Forwarded-Host": "evil.example"}, "allowed_hosts"),
        ({"Origin": "http://127.0.0.1:{port}"}, None),
        ({"Origin": "https://app.example"}, None),
        ({"Host": "localhost:{port}", "Origin": "http://localhost:{port}"}, None),
        ({"Host": "[::1]:{port}"}, None),
        ({"Host": "server:8000"}, None),
        ({"Host": "host.docker.internal:8000"}, None),
        ({"Origin": "https://asr.example", "Sec-Fetch-Site": "same-origin"}, None),
    ],
)
def test_foreign_pages_and_names_are_refused(strict, headers, named):
    headers = {key: value.format(port=strict.url.split(":")[-1]) for key, value in headers.items()}
    answer = strict.post(wav(silence(0.1)), headers=headers)
    assert answer.status_code == (403 if named else 200) and (named or "") in answer.text


def test_a_foreign_page_cannot_open_a_live_session(strict):
    with pytest.raises(InvalidStatus, match="403"):
        strict.websocket(origin="https://evil.example")


def test_connections_do_not_wait_for_nagles_algorithm():
    with (
        _listen("127.0.0.1", 0, "--", Settings()) as listener,
        create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(IPPROTO_TCP, TCP_NODELAY)
