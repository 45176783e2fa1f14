import asyncio
import re
import socket

import httpx
import numpy as np
import psutil
import pytest
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info

from asr_server.options import Options
from asr_server.pool.pool import Pool
from asr_server.server.wyoming.connection import Connection
from asr_server.settings import Settings
from tests.support.assist import speak
from tests.support.digits import FOLDER
from tests.support.server import MODEL, started_stand_in, wait_for
from tests.support.speech import (
    AMBIGUOUS_NAME,
    RATE,
    SENTENCES,
    errors,
    resample,
    say,
    silence,
    talk,
)


@pytest.fixture
def port(server):
    return int(re.search(r"Wyoming is on port (\d+)", server.log)[1])


def options_for(settings, **asked):
    return Connection(Pool(settings), None, settings)._options_in(Transcribe(**asked).event())


def test_it_describes_its_languages(port):
    async def describe():
        async with AsyncTcpClient("127.0.0.1", port) as client:
            await client.write_event(Describe().event())
            return Info.from_event(await client.read_event())

    model = asyncio.run(describe()).asr[0].models[0]
    assert model.installed and {"en", "de", "zh", "zh-TW", "zh-HK", "nb"} <= set(model.languages)
    for tag in model.languages:
        options = Options(language=tag).resolved()
        assert options.languages[0] in model.languages
        assert options.traditional == (tag in ("zh-TW", "zh-HK"))


def test_a_language_goes_to_the_first_model_that_knows_it():
    settings = Settings(model=str(FOLDER), models=[MODEL])
    pool = Pool(settings)
    default, other = pool.models
    for language, model in (("en", default), (None, default), ("de-CH", other)):
        assert pool.resolve(options_for(settings, language=language))[0] is model


def test_names_come_before_terms_and_too_many_are_no_error():
    settings = Settings(model=MODEL, max_list_items=8)
    terms = ["x" * 9999, *"abcdefghij"]
    options = options_for(settings, transcript_names=["Jon"], transcript_terms=terms)
    assert Pool(settings).resolve(options)[1].keywords == ("Jon", *"abcdefg")


@pytest.mark.parametrize("channels", [1, 2])
def test_audio_that_is_cut_at_any_byte_is_heard_with_its_names(port, channels):
    data = (say(AMBIGUOUS_NAME) * 32767).astype("<i2").repeat(channels).tobytes()

    async def ask():
        async with AsyncTcpClient("127.0.0.1", port) as client:
            await client.write_event(Transcribe(language="en", transcript_names=["Jon"]).event())
            for at in range(0, len(data), 1001):
                await client.write_event(
                    AudioChunk(RATE, 2, channels, data[at : at + 1001]).event()
                )
            await client.write_event(AudioStop().event())
            return await client.read_event()

    assert errors("I spoke to Jon this morning", asyncio.run(ask()).data["text"]) == 0


def test_it_listens_on_its_own_host_and_http_stays_where_it_was():
    """Both ports open before the model loads, so this does not wait for it."""
    with started_stand_in("--wyoming-host", "127.0.0.2", "--wyoming-port", 0) as server:

        def listening():
            found = psutil.Process(server.process.pid).net_connections()
            hosts = sorted(each.laddr for each in found if each.status == psutil.CONN_LISTEN)
            return len(hosts) == 2 and hosts

        http, wyoming = wait_for(listening)
        assert (http.ip, wyoming.ip) == ("127.0.0.1", "127.0.0.2")
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((wyoming.ip, http.port))
        assert httpx.get(f"http://127.0.0.1:{http.port}/health/live", timeout=240).is_success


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
