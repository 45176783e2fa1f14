"""Servers whose workers are killed, suspended or left without their model."""

import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support import live
from tests.support.media import encode, wav
from tests.support.server import MODEL, has_ended, started, started_stand_in, wait_for
from tests.support.speech import SENTENCES, errors, pink_noise, say, talk
from tests.support.stand_in import another


@pytest.fixture(scope="module")
def long():
    return wav(talk(SENTENCES * 2))


def test_a_killed_worker_costs_no_words_and_sigterm_lets_requests_finish(long):
    flags, patient = ("--model", MODEL, "--engine", "vllm"), {"ASR_SHUTDOWN_SECONDS": "240"}
    with started(*flags, variables=patient) as server, ThreadPoolExecutor() as pool:
        server.wait_until_ready()
        with live.connected(server, turn_detection=None) as connection:
            answer = pool.submit(server.transcribe, long)
            wait_for(lambda: server.metric("asr_queue_depth"))
            [first] = server.workers()
            first.kill()
            wait_for(lambda: server.http.get("/health").status_code == 503)
            refusal = server.post(long)
            assert refusal.status_code == 503 and refusal.headers["retry-after"]
            assert server.http.get("/health/live").status_code == 200
            assert live.manual_turn(connection, say(SENTENCES[0]))[-1].type.endswith(".failed")

            assert errors(SENTENCES * 2, answer.result().text) <= 4
            assert server.metric("asr_worker_restarts_total") == 1
            again = live.manual_turn(connection, say(SENTENCES[0]))[-1]
            assert errors(SENTENCES[0], again.transcript) == 0

        [second] = server.workers()
        answer = pool.submit(server.transcribe, long)
        wait_for(lambda: server.metric("asr_queue_depth"))
        server.process.terminate()
        wait_for(lambda: server.http.get("/health").status_code == 503)
        assert errors(SENTENCES * 2, answer.result().text) <= 4
        assert server.process.wait(60) == 0 and has_ended(second)
        assert "Traceback" not in server.log


def test_a_hung_worker_is_noticed_and_the_server_exits_if_none_will_start(tmp_path):
    model = another(tmp_path / "model")
    with started_stand_in(model=model, variables={"ASR_STALL_SECONDS": "3"}) as server:
        [worker] = server.wait_until_ready().workers()
        (model / "model.safetensors").unlink()
        worker.suspend()
        with pytest.raises(openai.InternalServerError) as refusal:
            server.transcribe(wav(say(SENTENCES[0])))
        assert refusal.value.status_code == 503 and has_ended(worker)
        assert server.process.wait(60) == 1
        assert "no progress" in server.log and "will not start again" in server.log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_suspended_worker_outlives_neither_the_deadline_nor_the_front(number):
    with (
        started_stand_in(variables={"ASR_SHUTDOWN_SECONDS": "1"}) as server,
        ThreadPoolExecutor() as pool,
    ):
        [worker] = server.wait_until_ready().workers()
        worker.suspend()
        answer = pool.submit(server.post, wav(say(SENTENCES[0])))
        uploading = server.raw(1000)
        wait_for(lambda: server.metric("asr_queue_depth"))
        server.process.send_signal(number)
        wait_for(lambda: has_ended(worker), 30)
        if number == signal.SIGTERM:
            assert answer.result().status_code == 503 and b" 503 " in uploading.recv(4096)
            assert server.process.wait(30) == 0 and "Traceback" not in server.log
        uploading.close()


def test_a_stream_in_a_long_silence_ends_with_an_error_event_on_sigterm():
    """The gaps in its timestamps make a small file hold many hours."""
    link = encode(pink_noise(2, 0.001), format="matroska", codec="flac", gap=(1, 3500))
    limits = {"ASR_SHUTDOWN_SECONDS": "0", "ASR_MAX_AUDIO_SECONDS": "1e9"}
    with started_stand_in(variables=limits) as server:
        events = server.wait_until_ready().transcribe(link * 200, stream=True)
        server.process.terminate()
        with pytest.raises(openai.APIError, match="shutting down"):
            list(events)
        assert server.process.wait(60) == 0 and "Traceback" not in server.log
