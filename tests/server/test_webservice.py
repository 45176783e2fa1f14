"""What Bazarr sends."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import httpx
import pytest

from asr_server import __version__
from asr_server.server import bazarr as webservice_routes
from tests.support.media import parse_subtitles, wav
from tests.support.server import started_stand_in, wait_for
from tests.support.speech import SENTENCES, chords, errors, join, say, say_in, silence, talk
from tests.support.stand_in import another

GERMAN = "Guten Morgen, meine Damen und Herren. Heute sprechen wir über das Wetter in Deutschland."


def raw(samples):
    return {"audio_file": (samples * 32767).astype("<i2").tobytes()}


def test_raw_audio_gives_subtitles(server):
    query = {"task": "transcribe", "language": "en", "output": "srt", "encode": "false"}
    audio = raw(join(silence(5), talk(SENTENCES[:2])))
    response = server.http.post("/asr", params=query | {"video_file": "/a/b.mkv"}, files=audio)
    cues = parse_subtitles(response.text)
    assert errors(SENTENCES[:2], " ".join(text for *_, text in cues)) == 0
    assert cues[0][0] == pytest.approx(5, abs=0.2) and "x-asr-warnings" not in response.headers
    assert re.fullmatch(r'attachment; filename="\w+\.srt"', response.headers["content-disposition"])


def test_the_other_outputs(server):
    def ask(**query):
        return server.http.post("/asr", params=query, files={"audio_file": wav(say(SENTENCES[0]))})

    assert ask(language="").text == ask(encode=False).text == f"{SENTENCES[0]}\n"
    body = ask(output="json", word_timestamps=True).json()
    assert body["language"] == "en" and body["segments"][0]["words"]
    assert ask(output="tsv").text.startswith("start") and ask(output="vtt").text.startswith(
        "WEBVTT"
    )
    in_form = server.http.post(
        "/asr", data={"output": "vtt"}, files={"audio_file": wav(silence(1))}
    )
    assert in_form.text.startswith("WEBVTT")
    assert ask(output="doc").json()["error"]["param"] == "output"


def test_the_language_is_that_of_most_of_the_speech(server):
    def detect(samples):
        return server.http.post("/detect-language?encode=false", files=raw(samples)).json()

    opening = join(chords(40), *[say_in("de", GERMAN)] * 10)
    assert detect(opening)["detected_language"] == "german"
    found = detect(join(opening, silence(9), talk(SENTENCES * 10)))
    assert found["language_code"] == "en" and 0.6 < found["confidence"] < 1
    nothing = {"detected_language": "unknown", "language_code": "en", "confidence": 0}
    assert detect(chords(9)) == detect(silence(0)) == nothing


@pytest.mark.parametrize(
    ("found", "answer"),
    [("yue", ("cantonese", "zh", 1)), ("ga", ("irish", "en", 0)), ("su", ("sundanese", "su", 1))],
)
def test_the_code_is_always_one_that_bazarr_lists(found, answer):
    assert tuple(webservice_routes._detected(found, 1).model_dump().values()) == answer


def test_no_failure_can_be_taken_for_a_subtitle(server):
    """Bazarr saves a body that parses as subtitles, as a blank line does, and no empty one."""
    query = {"output": "srt", "encode": "false"}
    assert server.http.post("/asr", params=query, files=raw(chords(5))).content == b""
    refusal = server.http.post("/asr", params=query | {"language": "?"}, files=raw(silence(1)))
    assert refusal.json()["error"] and "\n" not in refusal.text


def test_the_test_button_gets_the_version(stand_in):
    assert stand_in.http.get("/status").json() == {"version": __version__}


def test_it_waits_for_the_model_and_is_open_only_where_the_operator_says(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, audio = f"http://127.0.0.1:{port}", {"audio_file": wav(say(SENTENCES[0]))}
    variables = {"ASR_API_KEYS": "k", "ASR_KEYLESS_ASR_NETWORKS": "127.0.0.1"}

    def health():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").status_code

    model = another(tmp_path, SENTENCES, hangs=True)
    with (
        started_stand_in(model=model, variables=variables, port=port),
        ThreadPoolExecutor() as pool,
    ):
        assert wait_for(health) == 503
        answer = pool.submit(httpx.post, f"{url}/asr", files=audio, timeout=240)
        assert not wait([answer], timeout=1).done
        (model / "hangs").unlink()
        assert "garden" in answer.result().text
        assert httpx.get(f"{url}/v1/models").status_code == 401
        elsewhere = {"X-Forwarded-For": "192.0.2.1"}
        assert httpx.get(f"{url}/status").status_code == 200
        assert httpx.get(f"{url}/status", headers=elsewhere).status_code == 401
        for route in ("asr", "detect-language"):
            refusal = httpx.post(f"{url}/{route}", files=audio, headers=elsewhere)
            assert refusal.status_code == 401 and "keyless_asr_networks" in refusal.text
