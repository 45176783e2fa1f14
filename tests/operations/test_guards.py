"""A server as it would face strangers: two models, no network, keys and tight limits."""

import json
import resource
import struct

import numpy as np
import openai
import psutil
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.media import encode, tiny_packets, wav
from tests.support.server import form_around, started_stand_in, wait_for
from tests.support.speech import SENTENCES, say, silence
from tests.support.stand_in import FOLDER, another

KEY, OTHER_KEY = "first-secret", "second-secret"
AUTHORIZED = f"Authorization: Bearer {KEY}"
SETTINGS = {
    "ASR_API_KEY": KEY,
    "ASR_CORS_ORIGINS": "https://app.example/",
    "ASR_MAX_REQUESTS": "2",
    "ASR_MAX_LIVE_CONNECTIONS": "1",
    "ASR_MAX_UPLOAD_MB": "4",
    "ASR_MAX_AUDIO_SECONDS": "60",
    "ASR_MAX_CHANNELS": "2",
    "ASR_MAX_SAMPLE_RATE": "48000",
    "ASR_MAX_FIELD_KB": "8",
    "ASR_MAX_READING_COST": "0.05",
    "ASR_UPLOAD_STALL_SECONDS": "3",
    "HF_HUB_OFFLINE": "1",
}


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return another(tmp_path_factory.mktemp("default"), ["The garden."], translates=False)


@pytest.fixture(scope="module")
def guarded(default, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.txt"
    keys.write_bytes(f"# the team's\r\n{OTHER_KEY}\r\n".encode("utf-16"))
    arguments = ["--models", FOLDER, "--api-keys-file", keys, "--log-format", "json"]
    with started_stand_in(*arguments, model=default, variables=SETTINGS) as running:
        yield running.wait_until_ready(KEY)


@pytest.fixture(scope="module")
def clip():
    return wav(say(SENTENCES[0]))


def opus(**options):
    return encode(silence(70), codec="libopus", **options)


def test_models_are_chosen_by_name_and_a_translation_finds_one_that_can(guarded, default, clip):
    def answered_by(route="transcriptions", **fields):
        answer = guarded.post(clip, route, response_format="verbose_json", **fields).json()
        return answer["model"], answer["text"] == "The garden."

    assert answered_by() == (str(default), True)
    assert answered_by(model=str(FOLDER)) == (str(FOLDER), False)
    assert answered_by(model=FOLDER.name) == answered_by("translations") == (str(FOLDER), False)


def test_every_key_opens_and_no_other(guarded):
    assert len(guarded.client.with_options(api_key=OTHER_KEY).models.list().data) == 2
    for wrong in (KEY[:-1], KEY + "x", "# the team's"):
        with pytest.raises(openai.AuthenticationError):
            guarded.client.with_options(api_key=wrong).models.list()
    assert guarded.http.get("/health", headers={"Authorization": ""}).status_code == 200


def test_refusals_come_before_the_upload(guarded):
    with guarded.raw(1000) as keyless, guarded.raw(5 * 2**20, AUTHORIZED) as large:
        assert b" 401 " in keyless.recv(4096) and b" 413 " in large.recv(4096)


@pytest.mark.slow
def test_a_full_server_says_so_at_once_and_stalled_uploads_give_up_their_places(guarded):
    with guarded.raw(1000, AUTHORIZED) as one, guarded.raw(1000, AUTHORIZED) as two:
        wait_for(lambda: guarded.metric("asr_requests_in_flight") == 2)
        with guarded.raw(1000, AUTHORIZED) as three:
            answer = three.recv(4096)
        assert b" 429 " in answer and b"retry-after" in answer
        assert b" 408 " in one.recv(4096) and b" 408 " in two.recv(4096)
    wait_for(lambda: not guarded.metric("asr_requests_in_flight"))


def test_low_priority_requests_leave_room_for_others(guarded, clip):
    body = form_around(clip, priority="low")
    with guarded.raw(len(body), AUTHORIZED) as first:
        first.sendall(body[:5000])
        wait_for(lambda: guarded.metric("asr_requests_in_flight") == 1)
        refusal = guarded.post(clip, priority="low")
        assert refusal.status_code == 429 and "max_low_priority_requests" in refusal.text
        assert guarded.post(clip).status_code == 200
    wait_for(lambda: guarded.post(clip, priority="low").status_code == 200)


@pytest.mark.parametrize(
    ("setting", "data", "fields"),
    [
        ("max_upload_mb", lambda: bytes(5 * 2**20), {}),
        ("max_audio_seconds", lambda: wav(silence(61)), {}),
        ("max_audio_seconds", lambda: opus(format="ogg"), {}),
        ("max_audio_seconds", lambda: opus(format="webm", piped=True), {}),
        ("max_channels", lambda: wav(np.zeros((3, 100))), {}),
        ("max_sample_rate", lambda: wav(silence(1), rate=96_000), {}),
        ("max_field_kb", lambda: wav(silence(1)), {"prompt": "a" * 9000}),
        ("max_field_kb", lambda: wav(silence(1)), {"keywords[]": ["a"] * 2000}),
        ("max_text_chars", lambda: wav(silence(1)), {"known_speaker_names[]": "\u2060" * 2500}),
        ("max_text_chars", lambda: wav(silence(1)), {"audio_track": "a" * 2500}),
        ("max_list_items", lambda: wav(silence(1)), {"hotwords": "," * 6000}),
        ("max_reading_cost", lambda: tiny_packets(), {}),
    ],
)  # fmt: skip
def test_past_a_limit_the_answer_names_its_setting(guarded, setting, data, fields):
    refusal = guarded.post(data(), **fields)
    assert refusal.status_code == 413 and setting in refusal.json()["error"]["message"]


def test_an_upload_of_unstated_length_is_bounded_too(guarded):
    chunks = iter([form_around(bytes(5 * 2**20))])
    kind = {"Content-Type": "multipart/form-data; boundary=x"}
    assert (
        guarded.http.post("/v1/audio/transcriptions", content=chunks, headers=kind).status_code
        == 413
    )


def test_a_sample_rate_that_would_swell_is_refused(guarded, clip):
    refusal = guarded.post(clip[:24] + struct.pack("<II", 1, 2) + clip[32:])
    assert refusal.status_code == 400 and "sample rate as 1 Hz" in refusal.text


def test_an_upload_that_cannot_be_stored_is_a_clear_error(guarded, clip):
    front, free = psutil.Process(guarded.process.pid), resource.RLIM_INFINITY
    front.rlimit(resource.RLIMIT_FSIZE, (2**20, free))
    try:
        refusal = guarded.post(bytes(3 * 2**20))
    finally:
        front.rlimit(resource.RLIMIT_FSIZE, (free, free))
    assert refusal.status_code == 507 and "TMPDIR" in refusal.text
    assert guarded.post(clip).status_code == 200 and not guarded.spooled_uploads()


def test_only_listed_origins_get_cors_headers(guarded):
    def allowed(origin):
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST", "Authorization": ""}
        answer = guarded.http.options("/v1/audio/transcriptions", headers=asked)
        return answer.headers.get("access-control-allow-origin")

    assert (allowed("https://app.example"), allowed("https://b.example")) == (
        "https://app.example",
        None,
    )


def test_keys_origins_and_limits_apply_to_live_connections(guarded):
    def refused(**options):
        with pytest.raises(InvalidStatus) as refusal:
            guarded.websocket(**options)
        return refusal.value.response.status_code

    browser = {"subprotocols": ["realtime", f"openai-insecure-api-key.{KEY}"]}
    assert (refused(), refused(origin="https://b.example", **browser)) == (401, 403)
    with guarded.websocket(origin="https://app.example", **browser) as socket:
        assert socket.subprotocol == "realtime" and "session.created" in socket.recv()
        assert refused(origin=guarded.url, **browser) == 429


def test_a_request_has_one_json_line_and_the_log_holds_no_secret(guarded, default, clip):
    answer = guarded.post(clip, headers={"x-request-id": "mine-1"}, prompt="Zanzibar")
    assert "garden" in answer.text
    assert answer.headers["x-request-id"] == "mine-1"
    assert guarded.http.get(f"/{KEY}?key={KEY}", headers={"x-request-id": "a b"}).status_code == 404
    wait_for(lambda: '"status": 404' in guarded.log)
    lines = [json.loads(line) for line in guarded.log.splitlines()]
    [line] = [line for line in lines if line.get("request_id") == "mine-1"]
    assert (line["status"], line["model"]) == (200, str(default)) and line["audio_seconds"] > 2
    assert not [
        word for word in ("secret", "garden", "Zanzibar", "Traceback") if word in guarded.log
    ]
    assert [line["message"] for line in lines if line["level"] == "ERROR"] == []
