import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.media import wav
from tests.support.page import downloaded, only_in_chromium, retype, shown, transcribe
from tests.support.server import started_stand_in, wait_for
from tests.support.speech import SENTENCES, talk
from tests.support.stand_in import HOLD


def upload(name, data):
    return {"name": name, "mimeType": "audio/wav", "buffer": data}


def printed_by_the_calls(page, folder, suffix=""):
    calls = [("sh", f"#curl{suffix}"), (sys.executable, f"#python{suffix}")]
    commands = ([shell, "-c", page.text_content(call)] for shell, call in calls)
    return {subprocess.check_output(command, cwd=folder, text=True) for command in commands}


def test_several_files_are_there_after_the_tab_was_closed(page, site):
    page.set_input_files(
        "#file", [upload(f"{n}.wav", wav(talk(SENTENCES[: n + 1], 1))) for n in range(3)]
    )
    wait_for(lambda: len(site.http.get("/v1/audio/jobs").json()["data"]) == 3)
    again = page.context.new_page()
    page.close()
    again.goto(site.url)
    again.locator("#jobs a", has_text="1.wav").click()
    expect(again.locator("#transcript")).to_contain_text("station")
    assert shown(again) == " ".join(SENTENCES[:2])
    expect(again.locator("#player")).to_be_visible()
    again.click("#delete")
    expect(again.locator("#jobs li")).to_have_count(2)
    assert again.evaluate("document.activeElement !== document.body")


def test_the_offered_calls_print_the_text_that_is_shown(page, recording):
    transcribe(page, recording)
    retype(page, "garden", "Zoë's")
    text = downloaded(page, "txt")
    assert printed_by_the_calls(page, recording.parent, "-job") == {text} == {shown(page) + "\n"}
    assert printed_by_the_calls(page, recording.parent) == {text.replace("Zoë's", "garden")}


def test_a_server_with_no_jobs_still_transcribes(page, recording):
    refusal = {"error": {"code": "jobs_unavailable", "message": "No."}}
    page.route("**/audio/jobs*", lambda route: route.fulfill(status=503, json=refusal))
    page.select_option("#language", "en")
    page.fill("#keywords", '@garden, it\'s "odd"; $(x)')
    text = transcribe(page, recording) + "\n"
    page.select_option("#language", "zh-Hant")
    assert printed_by_the_calls(page, recording.parent) == {text} == {downloaded(page, "txt")}


def test_a_transcript_is_inserted_as_text_and_fits_a_phone(page, recording):
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("#model", "garden-centre")
    assert "SunBloom™ <b>" in transcribe(page, recording)
    page.click("#calls summary"), page.click("#open-find")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_file_that_cannot_be_read_is_explained(page, recording):
    page.set_input_files("#file", upload("a.mp3", b"no" * 99))
    expect(page.locator("#error")).to_contain_text("not audio or video")
    expect(page.locator("#unplayable")).to_be_hidden()
    assert "garden" in transcribe(page, recording)
    expect(page.locator("#error")).to_be_hidden()


def test_cancelling_frees_the_server(page, site, tmp_path):
    (tmp_path / "long.wav").write_bytes(wav(talk(SENTENCES[:8] * 5)))
    page.fill("#keywords", HOLD), page.select_option("#language", "en")
    page.set_input_files("#file", tmp_path / "long.wav")
    expect(page.locator("#status")).to_contain_text("Transcribing, ")
    page.dblclick("#cancel", delay=100)
    expect(page.locator("#status")).to_have_text("Cancelled")
    expect(page.locator("#name")).to_be_focused()
    wait_for(lambda: not site.metric("asr_queue_depth"), 30)


def test_a_server_that_is_away_loses_no_file(page, recording):
    page.route("**/v1/**", lambda route: route.abort())
    page.reload()
    page.set_input_files("#file", recording)
    expect(page.locator("#status")).to_have_text("Not sent")
    expect(page.locator("#error")).to_contain_text("Check that it is running")
    page.unroute("**/v1/**")
    expect(page.locator("#model")).to_have_value("whisper-1")
    expect(page.locator("#transcript")).to_contain_text("station")
    expect(page.locator("#error")).to_be_hidden()


@only_in_chromium
def test_a_key_opens_the_page_and_the_microphone(page):
    key = "a/b+c=="
    with started_stand_in(variables={"ASR_API_KEYS": key}) as keyed:
        page.goto(keyed.wait_until_ready(key).url)
        page.fill("#key", "wrong"), page.keyboard.press("Enter")
        expect(page.locator("#error")).to_contain_text("enter it again")
        page.fill("#key", key), page.keyboard.press("Enter")
        expect(page.locator("#key-form")).to_be_hidden()
        page.click("#record")
        expect(page.locator("#transcript")).to_contain_text(re.compile(r"w\d+\."))
        page.click("#record")
        expect(page.locator("#downloads")).to_be_visible()


@pytest.mark.parametrize("route", ["transcriptions", "jobs"])
def test_the_reference_needs_no_internet_and_its_form_works(page, site, recording, route):
    page.goto(f"{site.url}/docs")
    page.click(f".opblock-post [data-path='/v1/audio/{route}']")
    page.get_by_role("button", name="Try it out").click()
    page.set_input_files("input[type=file]", recording)
    with page.expect_response(f"**/{route}") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.ok and not answer.value.json().get("warnings"), answer.value.text()


@only_in_chromium
def test_a_retry_drops_the_choices_that_were_taken_back(page):
    page.select_option("#language", "de")
    page.select_option("#speakers", "2")
    page.fill("#keywords", "Zoë")
    page.set_input_files("#file", upload("bad.wav", b"no audio"))
    expect(page.locator("#status")).to_have_text("Failed")
    page.select_option("#language", "")
    page.select_option("#speakers", "")
    page.fill("#keywords", "")
    with page.expect_response("**/retry") as retry:
        page.click("#again")
    cleared = {"language": "auto", "keywords": [], "diarize": "auto", "speakers": "auto"}
    assert retry.value.ok and json.loads(retry.value.request.post_data).items() >= cleared.items()
