"""Order, hang-ups and tallies, on the shared server. How long each takes is a benchmark's job."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.media import wav
from tests.support.server import form_around, wait_for
from tests.support.speech import SENTENCES, errors, say, talk
from tests.support.stand_in import HOLD


@pytest.fixture(scope="module")
def hour():
    return wav(talk(SENTENCES[:8] * 120))


def idle(server):
    return not server.metric("asr_queue_depth") and not server.metric("asr_requests_in_flight")


def hang_up(server, body, halfway=False):
    """Go away in the middle of a request, and wait until the server has nothing left of it."""
    before = server.metric("asr_requests_total", outcome="hung_up")
    with server.raw(len(body)) as connection:
        connection.sendall(body[: len(body) // 2] if halfway else body)
        wait_for(lambda: halfway or server.metric("asr_queue_depth"))
        wait_for(server.spooled_uploads)
    wait_for(lambda: idle(server) and not server.spooled_uploads(), 30)
    wait_for(lambda: server.metric("asr_requests_total", outcome="hung_up") == before + 1, 30)


@pytest.mark.parametrize("stage", ["uploading", "decoding", "streaming"])
def test_a_hang_up_frees_the_worker_and_the_upload(stand_in, stage):
    endless = wav(talk(SENTENCES[:1] * 40))
    body = form_around(endless, keywords=HOLD, stream=stage == "streaming")
    hang_up(stand_in, body, halfway=stage == "uploading")
    assert "Traceback" not in stand_in.log


def test_a_hang_up_stops_the_engine(server, hour):
    done = server.metric("asr_finish_reasons_total")
    hang_up(server, form_around(hour))
    assert server.metric("asr_finish_reasons_total") < done + 60  # of some 120 windows
    assert "Traceback" not in server.log


def test_a_clip_overtakes_long_files_which_still_advance(server, hour):
    body = form_around(hour[: len(hour) // 4], language="en")
    with server.raw(len(body)) as one, server.raw(len(body)) as two, server.raw(len(body)) as three:
        for connection in (one, two, three):
            connection.sendall(body)
        wait_for(lambda: server.metric("asr_queue_depth") >= 12)  # each reads four windows ahead
        done = server.metric("asr_finish_reasons_total")
        assert errors(SENTENCES[9], server.transcribe(wav(say(SENTENCES[9]))).text) == 0
        assert server.metric("asr_finish_reasons_total") < done + 20
        wait_for(lambda: server.metric("asr_finish_reasons_total") > done + 3)
    wait_for(lambda: idle(server))


def test_low_priority_waits_for_work_that_came_later(server):
    order = []

    def send(priority, repeats):
        assert server.post(wav(talk(SENTENCES[:8] * repeats)), priority=priority).status_code == 200
        order.append(priority)

    with ThreadPoolExecutor() as pool:
        low = pool.submit(send, "low", 14)
        wait_for(lambda: server.metric("asr_queue_depth"))
        send("normal", 14)
        low.result()
    assert order == ["normal", "low"]


def test_the_metrics_count_what_happened(server):
    names = ["asr_audio_seconds_total", "asr_finish_reasons_total", "asr_request_seconds_count"]
    before = [server.metric(name) for name in names]
    answer = server.transcribe(wav(say(SENTENCES[0])), response_format="verbose_json")
    gained = [server.metric(name) - old for name, old in zip(names, before, strict=True)]
    assert gained == [pytest.approx(answer.duration), 1, 1]
    stages = ("audio", "encode", "decode", "align")
    wait_for(lambda: all(server.metric("asr_stage_seconds_total", stage=s) for s in stages), 30)
