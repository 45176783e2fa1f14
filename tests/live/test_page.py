"""The page, in real Chromium."""

import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.media import parse_subtitles, wav
from tests.support.server import wait_for
from tests.support.speech import SENTENCES, errors, talk

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=120_000)
AWKWARD_NAME = "<img src=x onerror=alert(1)> it's; $(a),b.wav"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / AWKWARD_NAME
    path.write_bytes(wav(talk(SENTENCES[:3], pause=1)))
    return path


@pytest.fixture(scope="module")
def browser(recording):
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={recording}%noloop", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser, server):
    """Fails a test whose page throws, or fetches anything from elsewhere."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: server.url in r.url or faults.append(r.url))
        page.goto(server.url)
        expect(page.locator("#model")).to_have_value("openai/whisper-tiny")
        yield page
    assert faults == []


def transcribe(page, file):
    page.set_input_files("#file", file)
    expect(page.locator("#downloads")).to_be_visible()
    return page.inner_text("#transcript")


def test_a_file_gives_words_to_click_and_downloads(page, server, recording):
    assert errors(SENTENCES[:3], transcribe(page, recording)) <= 1
    assert page.inner_text("#name") == AWKWARD_NAME and not page.locator("#name img").count()
    requests, saved = server.metric("asr_audio_seconds_total"), {}
    for kind in ("txt", "srt", "vtt", "json"):
        with page.expect_download() as download:
            page.get_by_role("button", name=kind.upper(), exact=True).click()
        saved[kind] = download.value.path().read_text()
    assert errors(SENTENCES[:3], saved["txt"]) <= 1
    assert len(parse_subtitles(saved["srt"])) == len(parse_subtitles(saved["vtt"])) >= 3
    assert server.metric("asr_audio_seconds_total") == requests

    words = [word for segment in json.loads(saved["json"])["segments"] for word in segment["words"]]
    page.locator(".word").nth(12).click()
    page.keyboard.press("ArrowRight")
    assert page.evaluate("audio.currentTime") == pytest.approx(words[13]["start"], abs=0.01)
    expect(page.locator(".word.now")).to_have_text(words[13]["word"].strip())
    assert page.locator("#transcript .doubtful").count() == sum(
        w["probability"] < 0.6 for w in words
    )


def test_the_copied_calls_run(page, recording):
    page.select_option("#language", "en")
    page.fill("#keywords", '@garden, it\'s "odd"; $(x)')
    transcribe(page, recording)
    for shell, call in [("sh", "#curl"), (sys.executable, "#python")]:
        output = subprocess.check_output(
            [shell, "-c", page.text_content(call)], cwd=recording.parent
        )
        assert b"station" in output


def test_a_transcript_is_inserted_as_text_and_fits_a_phone(page, recording):
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("#model", "garden-centre")
    assert "SunBloom™ <b>" in transcribe(page, recording)
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_error_is_shown_in_the_servers_words(page):
    page.set_input_files("#file", {"name": "a.mp3", "mimeType": "audio/mpeg", "buffer": b"no" * 99})
    expect(page.get_by_role("alert")).to_contain_text("not audio or video")


def test_cancelling_frees_the_server(page, server, tmp_path):
    (tmp_path / "long.wav").write_bytes(wav(talk(SENTENCES[:8] * 60)))
    page.set_input_files("#file", tmp_path / "long.wav")
    expect(page.locator("#status")).to_have_text("Transcribing")
    page.click("#cancel")
    expect(page.locator("#status")).to_have_text("Cancelled")
    wait_for(lambda: not server.metric("asr_requests_in_flight"), 30)


def test_a_key_is_asked_for_when_the_server_wants_one(page):
    def guard(route):
        if route.request.headers.get("authorization") == "Bearer right":
            return route.continue_()
        return route.fulfill(status=401, json={"error": {"message": "Not that key."}})

    page.route("**/v1/**", guard)
    page.reload()
    for key in ("wrong", "right"):
        page.fill("#key", key)
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_have_text("Not that key." if key == "wrong" else "")
    expect(page.locator("#model")).to_have_value("openai/whisper-tiny")


def test_the_microphone_gives_live_text_and_then_a_timed_transcript(page):
    page.click("#record")
    expect(page.locator("#transcript")).to_contain_text("be cold")
    expect(page.locator("#status")).to_have_text("Listening")
    page.click("#record")
    expect(page.locator("#downloads")).to_be_visible()
    assert errors(SENTENCES[:3], page.inner_text("#transcript")) <= 4
