"""The page's two ways to a transcript, through the real model."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.media import parse_subtitles
from tests.support.page import AWKWARD_NAME, downloaded, only_in_chromium, shown, transcribe
from tests.support.speech import SENTENCES, errors


@pytest.fixture
def site(server):
    return server


def test_a_file_gives_words_to_click_and_downloads(page, recording):
    assert errors(SENTENCES[:3], transcribe(page, recording)) <= 1
    assert page.inner_text("#name") == AWKWARD_NAME and not page.locator("main img").count()
    saved = {kind: downloaded(page, kind) for kind in ("txt", "md", "srt", "vtt", "json")}
    assert saved["txt"] == shown(page) + "\n" and saved["md"].startswith("(0:00:00)")
    assert len(parse_subtitles(saved["srt"])) == len(parse_subtitles(saved["vtt"])) >= 3
    words = [word for segment in json.loads(saved["json"])["segments"] for word in segment["words"]]
    page.locator(".word").nth(12).click()
    assert page.evaluate("audio.currentTime") == pytest.approx(words[12]["start"], abs=0.01)
    expect(page.locator(".word.now")).to_have_text(words[12]["word"].strip())
    unsure = sum(word["probability"] < 0.6 for word in words)
    assert page.locator("#transcript .doubtful").count() == unsure


@only_in_chromium
def test_the_microphone(page):
    page.click("#record")
    expect(page.locator("#transcript")).to_contain_text("be cold")
    page.dblclick("#record")
    assert "be cold" in shown(page)
    expect(page.locator("#downloads")).to_be_visible()
    expect(page.locator("#record")).to_have_text("Use the microphone")
    assert errors(SENTENCES[:3], shown(page)) <= 4
