import asyncio
import re
import socket

import numpy as np
import pytest
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info

from tests.support.assist import speak
from tests.support.server import wait_for
from tests.support.speech import RATE, SENTENCES, errors, resample, say, silence, talk


@pytest.fixture
def port(server):
    return int(re.search(r"Wyoming is on port (\d+)", server.log)[1])


def test_it_describes_its_languages(port):
    async def describe():
        async with AsyncTcpClient("127.0.0.1", port) as client:
            await client.write_event(Describe().event())
            return Info.from_event(await client.read_event())

    model = asyncio.run(describe()).asr[0].models[0]
    assert model.installed and {"en", "de"} <= set(model.languages)


def test_callers_at_once_get_their_own_words(port):
    stereo = np.stack([resample(say(SENTENCES[1]), RATE, 48_000)] * 2)

    async def all_speak():
        spoken = [say(SENTENCES[0]), talk(SENTENCES[2:12], pause=0.8), silence(1), silence(0)]
        return await asyncio.gather(
            speak(port, stereo, "en-GB", 48_000), *(speak(port, s) for s in spoken)
        )

    second, first, long, *nothing = (event.data["text"] for event, _ in asyncio.run(all_speak()))
    assert errors(SENTENCES[:2], f"{first} {second}") == 0 and errors(SENTENCES[2:12], long) <= 2
    assert nothing == ["", ""]


@pytest.mark.parametrize(
    "sent",
    [
        b'{"type": "transcribe", "data": {"language": "klingon"}}\n{"type": "audio-stop"}\n',
        b'{"type": "audio-chunk", "payload_length": 99999999999}\n',
        b'{"type": "audio-chunk", "data": {"rate": 1, "width": 2, "channels": 1}}\n',
        b'{"type": "audio-chunk"}\n',
        b"[1]\n",
    ],
)
def test_a_bad_event_gets_an_error_and_frees_its_place(server, port, sent):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(sent)
        assert connection.makefile("rb").read().startswith(b'{"type": "error"')
    wait_for(lambda: not server.metric("asr_live_connections"))
    assert "Traceback" not in server.log
