"""A server on a shared machine: named keys, and models that are loaded only when needed."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support import live
from tests.support.media import wav
from tests.support.server import started_stand_in, wait_for
from tests.support.speech import SENTENCES, say
from tests.support.stand_in import FOLDER, another

RECITED = "I am the default."
SETTINGS = {
    "ASR_API_KEYS": "ops: secret-0, secret-1",
    "ASR_IDLE_UNLOAD_SECONDS": "2",
    "ASR_MAX_LOADED_MODELS": "1",
    "ASR_ALLOWED_HOSTS": "*.corp.example",
    "ASR_TRUSTED_PROXIES": "192.0.2.0/24",
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    (path := tmp_path_factory.mktemp("keys") / "keys.txt").write_text("Zoë Ng: secret-2", "utf-8")
    return path


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return another(tmp_path_factory.mktemp("default"), [RECITED])


@pytest.fixture(scope="module")
def shared(default, keys):
    arguments = ["--models", FOLDER, "--api-keys-file", keys]
    with started_stand_in(*arguments, model=default, variables=SETTINGS) as running:
        yield running.wait_until_ready("secret-0")
    assert "secret" not in running.last_log and "Traceback" not in running.last_log


def as_key(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.slow
def test_models_take_turns_and_no_request_is_lost(shared, default):
    clip, most_workers = wav(say(SENTENCES[0])), 0
    names = [str(default), str(FOLDER)] * 2
    with ThreadPoolExecutor(len(names)) as pool:
        answers = [pool.submit(shared.post, clip, model=name) for name in names]
        while not all(answer.done() for answer in answers):
            most_workers = max(most_workers, len(shared.workers()))
            assert wait_for(lambda: shared.http.get("/health")).status_code == 200
    by_default = [answer.result().json()["text"] == RECITED for answer in answers]
    assert by_default == [True, False, True, False] and most_workers == 1


@pytest.mark.slow
def test_an_idle_model_is_unloaded_and_the_next_turn_waits_for_it(shared):
    wait_for(lambda: not shared.workers())
    assert shared.http.get("/health").status_code == 200
    assert (shared.metric("asr_worker_up"), shared.metric("asr_model_loaded")) == (2, 0)
    before = shared.metric("asr_key_audio_seconds_total", key_name="ops")
    with live.connected(shared, turn_detection=None) as connection:
        last = live.manual_turn(connection, say(SENTENCES[0]))[-1]
    assert last.transcript == RECITED
    assert shared.metric("asr_worker_restarts_total") == 0
    after = shared.metric("asr_key_audio_seconds_total", key_name="ops")
    assert after - before == pytest.approx(last.usage.seconds)


def test_use_is_counted_and_logged_by_name(shared):
    samples = say(SENTENCES[0])
    for key in ("secret-1", "secret-2", "secret-2"):
        assert shared.post(wav(samples), headers=as_key(key)).status_code == 200
    wait_for(lambda: shared.metric("asr_key_requests_total", key_name="Zoë Ng") == 2)
    for name, count in (("Zoë Ng", 2), ("unnamed", 1)):
        heard = shared.metric("asr_key_audio_seconds_total", key_name=name)
        assert heard == pytest.approx(count * len(samples) / 16_000, abs=0.01)
    wait_for(lambda: 'key_name="Zoë Ng"' in shared.log)
    assert "secret" not in shared.http.get("/metrics").text
    for headers in ({}, as_key("wrong")):
        page = httpx.get(f"{shared.url}/metrics", headers=headers).text
        assert "asr_worker_up" in page and "key_name" not in page


def test_the_key_file_is_followed_and_never_leaves_the_server_open(shared, keys):
    def accepted():
        tried = (f"secret-{number}" for number in range(5))
        return [k[-1] for k in tried if shared.http.get("/v1/models", headers=as_key(k)).is_success]

    with shared.websocket(additional_headers=as_key("secret-2")) as session:
        assert "session.created" in session.recv()
        keys.write_bytes("not a key\r\nAl = secret-3\r\n".encode("utf-16"))
        assert accepted() == ["0", "1", "3"]
        assert json.loads(session.recv())["error"]["code"] == "invalid_api_key"
    keys.unlink()
    assert accepted() == ["0", "1", "3"]
    keys.write_text("")
    assert accepted() == ["0", "1"] and httpx.get(f"{shared.url}/v1/models").status_code == 401


def test_listed_hosts_and_proxies_replace_the_defaults(shared):
    def ask(host):
        headers = {"Host": host, "X-Forwarded-For": "198.51.100.1", "x-request-id": host}
        return shared.http.get("/v1/models", headers=headers).status_code

    assert (ask("asr.corp.example"), ask("evil.example"), ask("localhost")) == (200, 403, 200)
    wait_for(lambda: "asr.corp.example client=127.0.0.1" in shared.log)
