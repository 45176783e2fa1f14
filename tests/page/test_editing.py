import pytest
from playwright.sync_api import expect

from tests.support.page import downloaded, retype, shown, transcribe
from tests.support.server import wait_for


@pytest.fixture
def text(page, recording):
    return transcribe(page, recording)


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def test_typing_is_saved_and_can_be_undone(page, text):
    retype(page, "brother", "<b>sister")
    saved(page)
    page.keyboard.type("-in-law")  # the caret has stayed
    corrected = text.replace("brother", "<b>sister-in-law")
    assert downloaded(page, "txt") == corrected + "\n" and "sister-in-law" in downloaded(
        page, "srt"
    )
    page.keyboard.press("Control+z"), page.click("#undo")
    assert shown(page) == text
    page.click("#redo"), page.keyboard.press("Control+Shift+z")
    saved(page)
    page.reload()
    expect(page.locator(".word", has_text="sister-in-law")).to_be_visible()
    assert shown(page) == corrected


def test_keys_work_the_player_while_typing(page, text):
    page.locator(".word", has_text="coat").click()
    at = page.evaluate("audio.currentTime")
    page.keyboard.press("F1"), page.keyboard.press("F3")
    assert page.evaluate("[audio.currentTime, audio.playbackRate]") == pytest.approx([at - 3, 0.75])
    page.keyboard.press("Escape")
    wait_for(lambda: page.evaluate("audio.currentTime") > at)
    expect(page.locator("#player")).to_be_visible()
    page.keyboard.press("Escape"), page.keyboard.press("Shift+Enter"), page.keyboard.type("..")
    assert page.evaluate("audio.paused") and "breakfast..." in shown(page)


def test_find_and_replace(page, text):
    page.click("#open-find"), page.keyboard.type("the")
    expect(page.locator("#found")).to_have_text("1 of 4")
    page.fill("#replacement", "$&")
    page.click("#replace")
    assert shown(page).startswith("$& garden behind the")
    page.click("#replace-all")
    assert downloaded(page, "txt").count("$&") == 4 and "brother" in shown(page)
    page.click("#undo"), page.click("#undo")
    assert shown(page) == text


def test_speakers_are_changed_and_renamed(page, text):
    page.click("#set-speaker"), page.keyboard.type("A"), page.keyboard.press("Enter")
    page.locator(".word", has_text="station").click()
    page.click("#set-speaker"), page.keyboard.type("Bo"), page.click("#speaker-sentence")
    expect(page.locator(".speaker")).to_have_text(["A", "Bo", "A"])
    page.locator(".speaker").last.click(), page.keyboard.type("Ann"), page.keyboard.press("Enter")
    expect(page.locator(".speaker")).to_have_text(["Ann", "Bo", "Ann"])
    lines = downloaded(page, "txt").splitlines()
    assert [line.partition(":")[0] for line in lines] == ["Ann", "Bo", "Ann"]


def test_an_edit_outlasts_an_absent_server_and_a_reload(page, text):
    page.route("**/content", lambda route: route.abort())
    retype(page, "brother", "sister")
    expect(page.locator("#saved")).to_have_text("Not saved yet")
    page.reload()
    expect(page.locator("#transcript")).to_contain_text("sister")
    page.unroute("**/content")
    saved(page)
    assert "My sister walks" in downloaded(page, "txt")


@pytest.mark.parametrize(("choice", "kept"), [("#mine", "sister"), ("#theirs", "uncle")])
def test_two_tabs_merge_or_ask(page, text, choice, kept):
    other = page.context.new_page()
    other.goto(page.url)
    retype(other, "garden", "park"), saved(other)
    retype(page, "coat", "hat"), saved(page)
    retype(other, "brother", "uncle"), saved(other)
    retype(page, "brother", "sister")
    page.click(choice)
    expected = text.replace("garden", "park").replace("coat", "hat").replace("brother", kept)
    assert downloaded(page, "txt").strip() == shown(page) == expected
