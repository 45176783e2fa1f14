import pytest
from playwright.sync_api import expect

from tests.support.media import encode, wav
from tests.support.page import only_in_chromium, retype, saved, transcribe
from tests.support.server import wait_for
from tests.support.speech import SENTENCES, say


def submitted(site, name, data):
    return site.http.post("/v1/audio/jobs", files={"file": (name, data)}).json()["id"]


def test_an_address_opens_its_recording_or_says_that_it_is_gone(page, site):
    clip = wav(say(SENTENCES[0]))
    ids = [submitted(site, f"{number}.wav", clip) for number in range(55)]
    page.goto(f"{site.url}/#{ids[1]}"), page.reload()
    expect(page.locator("#transcript")).to_contain_text("garden")
    expect(page.locator("#name")).to_have_text("1.wav")
    assert page.locator("#jobs a[tabindex='0']").count() == 1
    page.locator("#jobs a", has_text="54.wav").click()
    expect(page.locator("#name")).to_have_text("54.wav")
    page.go_back()
    expect(page.locator("#name")).to_have_text("1.wav")
    site.http.delete(f"/v1/audio/jobs/{ids[2]}")
    page.goto(f"{site.url}/#{ids[2]}")
    expect(page.locator("#error")).to_contain_text("no longer on the server")
    assert page.url.endswith(ids[2]) and page.locator("#result").is_hidden()
    page.go_back()
    expect(page.locator("#error")).to_be_hidden()


def test_a_search_finds_a_correction_and_plays_from_there(page, site, recording):
    transcribe(
        page, {"name": 'Tom\'s "best".wav', "mimeType": "", "buffer": recording.read_bytes()}
    )
    expect(page.locator("#name")).to_have_text('Tom\'s "best".wav')
    retype(page, "coat", "<b>Parka"), saved(page)
    start = float(page.locator(".word", has_text="Parka").get_attribute("data-start"))
    submitted(site, "other.wav", recording.read_bytes())
    page.goto(site.url), page.fill("#search", "parka")
    page.locator(".hits a", has_text="warm <b>Parka because").click()
    wait_for(lambda: not page.evaluate("audio.paused"), 30)
    assert page.evaluate("audio.currentTime") >= start and page.locator("#jobs li").count() == 1
    page.evaluate("prompt = () => 'Weekly meeting'; null"), page.click("#rename")
    expect(page.locator("#name")).to_have_text("Weekly meeting")
    page.fill("#search", "wee")
    expect(page.locator("#jobs li")).to_contain_text(["Weekly meeting"])


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_a_format_that_the_browser_lacks_is_played_all_the_same(page, is_reloaded):
    alac = encode(say(SENTENCES[0]), format="ipod", codec="alac")
    transcribe(page, {"name": "a.m4a", "mimeType": "audio/mp4", "buffer": alac})
    if is_reloaded:
        page.reload()
    expect(page.locator("#player")).to_be_visible()
    page.locator(".word", has_text="house").click(), page.keyboard.press("Escape")
    wait_for(lambda: page.evaluate("audio.ended"), 30)
    assert page.evaluate("audio.duration") == pytest.approx(len(say(SENTENCES[0])) / 16e3, abs=0.01)


def test_naming_a_speaker_stores_their_voice_only_if_asked(page, site, recording):
    transcribe(page, recording)
    page.click("#set-speaker"), page.keyboard.type("Al"), page.click("#speaker-all")
    page.locator(".speaker").click(), page.keyboard.type("Ann")
    page.check("#remember"), page.click("#speaker-all"), page.click("#voices summary")
    assert [each["name"] for each in site.http.get("/v1/audio/speakers").json()["data"]] == ["Ann"]
    page.get_by_label("Forget Ann").click()
    expect(page.locator("#voices")).to_be_hidden()


def test_an_upload_that_is_cancelled_as_it_ends_is_not_kept(page, site, recording):
    page.evaluate(
        """const send = XMLHttpRequest.prototype.send;
        XMLHttpRequest.prototype.send = function (form) {
          this.addEventListener("readystatechange", () => this.readyState === 2 && cancel.click());
          send.call(this, form);
        }; null"""
    )
    with page.expect_response(lambda answer: answer.request.method == "DELETE"):
        page.set_input_files("#file", recording)
    expect(page.locator("#status")).to_have_text("Cancelled")
    assert not site.http.get("/v1/audio/jobs").json()["data"]


@only_in_chromium
def test_a_microphone_that_ends_is_told_of_and_its_sound_kept(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.evaluate(
        """const { mediaDevices: devices } = navigator, open = devices.getUserMedia.bind(devices);
        devices.getUserMedia = async (wish) => (window.stream = await open(wish)); null"""
    )
    page.click("#record")
    expect(page.locator("#transcript p").first).to_be_in_viewport()
    expect(page.locator("#timer")).not_to_have_text("0:00")
    page.evaluate("stream.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.locator("#error")).to_contain_text("microphone has stopped")
    expect(page.locator("#error")).to_be_in_viewport()
    expect(page.locator("#downloads")).to_be_visible()
    expect(page.locator("#name")).to_contain_text("Dictation 2")


def test_too_many_keywords_are_named_and_trying_again_takes_the_new_ones(page, recording):
    page.fill("#keywords", "keyword " * 300)
    page.set_input_files("#file", recording)
    expect(page.locator("#error")).to_contain_text("keywords")
    page.fill("#keywords", ""), page.click("#again")
    expect(page.locator("#transcript")).to_contain_text("garden")
