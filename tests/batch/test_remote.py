"""Retries and keys. A mock server injects the faults."""

import asyncio
import io
import json

import httpx
import pytest
import tenacity

from asr_server.batch import remote
from asr_server.errors import EngineUnavailable, TranscriptionFailed
from asr_server.options import Options
from tests.batch.stand_in import recording
from tests.batch.test_stored_formats import RESULT


def streamed(event):
    headers = {"content-type": "text/event-stream"}
    return httpx.Response(
        200, headers=headers, text=f": keep-alive\n\ndata: {json.dumps(event)}\n\n"
    )


MODEL = {
    "root": "m",
    "revision": "r",
    "earlier_revision": None,
    "automatic": {},
    "preset": None,
    "quality": "balanced",
    "speaker_model": None,
    "translator": None,
}
LAST_EVENT = json.loads(RESULT) | {"type": "transcript.text.done"}
DONE = streamed(LAST_EVENT)
CUT_OFF = streamed({"type": "transcript.text.delta", "delta": "Hi"})


@pytest.fixture
def send(monkeypatch):
    monkeypatch.setattr(remote.httpx, "get", lambda *_, **__: httpx.Response(200, json=MODEL))
    monkeypatch.setattr(remote, "BACK_OFF", tenacity.wait_none())

    def send(*answers, for_turns=False):
        def answer(request):
            assert b"the audio" in request.content and b"low" in request.content
            if isinstance(next_up := left.pop(0), Exception):
                raise next_up
            return next_up

        left, client = list(answers), remote.Remote("http://mock", None, None, False, 1)
        client._http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
        given = io.BytesIO(b"the audio"), Options()
        return asyncio.run(client.turns(*given) if for_turns else client.transcribe(*given, print))

    return send


def test_a_busy_absent_or_failing_server_is_tried_again(send):
    busy = [httpx.Response(429), httpx.Response(503), httpx.ConnectError("refused")] * 3
    assert send(*busy, CUT_OFF, httpx.Response(500), httpx.ReadError(""), DONE).text == "=Hi there."


@pytest.mark.parametrize(
    "answers",
    [
        [httpx.Response(400)],
        [httpx.Response(500, headers={"x-should-retry": "false"})],
        [CUT_OFF] * 5,
    ],
)
def test_a_file_that_cannot_succeed_is_given_up(send, answers):
    with pytest.raises(TranscriptionFailed):
        send(*answers, DONE)


def test_turns_wait_for_a_busy_server_and_keep_its_warnings(send):
    body = {"turns": [{"start": 1, "end": 2, "speaker": "Jo"}], "warnings": ["Mind."]}
    body |= {"named": ["Jo"], "duration": 3}
    found = send(httpx.Response(429), httpx.Response(200, json=body), for_turns=True)
    assert found == ([(16_000, 32_000, "Jo")], ["Jo"], 3, ["Mind."])


@pytest.mark.parametrize("fault", [*map(httpx.Response, (404, 502, 504)), httpx.ReadTimeout("")])
def test_turns_that_do_not_get_through_are_left_to_a_transcription(send, fault):
    assert send(fault, for_turns=True) is None


def test_a_server_that_stays_away_ends_the_run(send, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0)
    with pytest.raises(EngineUnavailable):
        send(httpx.Response(503), DONE)


def test_another_models_text_is_not_passed_off(send):
    with pytest.raises(TranscriptionFailed, match="replicas agree"):
        send(streamed(LAST_EVENT | {"model_revision": "new"}))


@pytest.mark.parametrize(
    ("key", "sent"), [("", None), ("theirs", "Bearer theirs"), ("me: theirs", "Bearer theirs")]
)
@pytest.mark.parametrize("file", ["keys.txt", "absent.txt"])
def test_only_the_key_for_the_other_server_is_sent(command, monkeypatch, key, sent, file):
    def get(url, headers, timeout):
        seen.append(headers.get("Authorization"))
        return httpx.Response(401)

    seen = []
    recording("a.wav"), recording("keys.txt", "filed")
    monkeypatch.setattr(remote.httpx, "get", get)
    monkeypatch.setenv("ASR_API_KEYS", "listed")
    monkeypatch.setenv("ASR_API_KEYS_FILE", file)
    monkeypatch.setenv("ASR_API_KEY", key)
    assert "Set ASR_API_KEY" in command("transcribe", "a.wav", "--server", "http://mock", status=2)
    assert seen == [sent]
