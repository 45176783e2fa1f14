"""Faults and delays inside a stream, which a healthy engine does not produce on demand."""

import asyncio

import openai
import pytest
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.testclient import TestClient

from asr_server.errors import EngineUnavailable
from asr_server.server.openai import streaming
from asr_server.transcript import Segment, Transcript
from asr_server.transcripts.formats.layout import Layout


def said(text):
    return Transcript((Segment(0, 1, text, "zh", (), 0, 0, "stop"),), 1)


def client_for(parts):
    def route(request):
        return streaming.EventStream(parts(), Layout())

    return TestClient(Starlette(routes=[Route("/audio/transcriptions", route, methods=["POST"])]))


def events(parts):
    sdk = openai.OpenAI(base_url="http://testserver", api_key="none", http_client=client_for(parts))
    return sdk.audio.transcriptions.create(file=b"", model="whisper-1", stream=True)


def test_a_failure_mid_stream_is_an_error_event_and_no_done():
    async def parts():
        yield said("Hello.")
        raise EngineUnavailable("The model's process ended.")

    stream = events(parts)
    assert next(stream).delta == "Hello."
    with pytest.raises(openai.APIError, match="process ended"):
        next(stream)


def test_keep_alives_fill_a_wait_and_chinese_gains_no_spaces(monkeypatch):
    async def parts():
        yield said("今天")
        await asyncio.sleep(0.1)
        yield said("天气")

    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0.01)
    assert ": keep-alive" in client_for(parts).post("/audio/transcriptions").text
    first, second, done = events(parts)
    assert (first.delta, second.delta, done.text) == ("今天", "天气", "今天天气")


def test_parts_with_no_text_do_not_hold_up_the_keep_alives(monkeypatch):
    async def parts():
        for _ in range(100):
            yield Transcript((), 1)
            await asyncio.sleep(0.005)

    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0.1)
    assert client_for(parts).post("/audio/transcriptions").text.count(": keep-alive") >= 2
