import json

import pytest
from playwright.sync_api import expect

from asr_server.transcripts.formats import stored
from tests.support.jobs import spoken
from tests.support.page import (
    another_tab,
    downloaded,
    lines,
    only_in_chromium,
    place_caret,
    retype,
    saved,
    segments,
    shown,
    times,
    transcribe,
)
from tests.support.server import wait_for
from tests.support.speech import SENTENCES


@pytest.fixture
def text(page, recording):
    return transcribe(page, recording)


def compose(session, text):
    """Have Chromium's input method hold this unfinished text, with the caret at its end."""
    caret = {"selectionStart": len(text), "selectionEnd": len(text)}
    session.send("Input.imeSetComposition", {"text": text, **caret})


def test_typing_is_saved_and_can_be_undone(page, text):
    before = times(page)
    retype(page, "brother", "<b>sister")
    saved(page)
    page.keyboard.type("-in-law")  # the caret has stayed
    corrected = text.replace("brother", "<b>sister-in-law")
    assert downloaded(page, "txt") == corrected + "\n" and times(page) == before
    page.keyboard.press("Control+z"), page.click("#undo")
    assert shown(page) == text
    page.click("#redo"), page.keyboard.press("Control+Shift+z")
    saved(page)
    page.reload()
    expect(page.locator(".word", has_text="sister-in-law")).to_be_visible()
    assert shown(page) == corrected


def test_the_caret_stays_at_the_undone_word_on_any_layout(page, text):
    place_caret(page, "old ho|use")
    page.keyboard.type("x"), saved(page)
    key = {"key": "ئ", "code": "KeyZ", "ctrlKey": True, "bubbles": True}
    page.locator("#transcript").dispatch_event("keydown", key)
    saved(page), page.keyboard.type("y")
    assert downloaded(page, "txt").strip() == text.replace("house", "hoyuse")


def test_words_keep_their_times_through_splits_joins_and_the_clipboard(page, text):
    before = times(page)
    place_caret(page, "house| has"), page.keyboard.press("Enter")
    assert lines(page)[:2] == ["The garden behind the old house", "has many yellow flowers."]
    assert len(segments(page)) == 4 and times(page) == before
    page.keyboard.press("Backspace")
    assert lines(page) == SENTENCES[:3]
    place_caret(page, "station| every"), page.keyboard.press("Shift+End")
    for key in ("Control+x", "ArrowRight", "Control+v", "Space"):
        page.keyboard.press(key)
    assert segments(page)[2]["text"].startswith(" every morning before breakfast. Please")
    assert times(page) == before


def test_a_word_typed_before_another_takes_none_of_its_time(page, text):
    before = times(page)
    place_caret(page, "|Please"), page.keyboard.type("Oh and ")
    after = times(page)
    assert [each for each in after if each in before] == before and len(after) == len(before) + 2


def test_a_missed_sentence_gets_its_own_speaker_and_time(page, text):
    place_caret(page, "flowers.|"), page.keyboard.press("Enter"), page.keyboard.type("Does it?")
    first, new, following, _ = segments(page)
    assert first["end"] <= new["start"] < new["end"] <= following["start"]
    page.click("#set-speaker"), page.keyboard.type("Bo"), page.keyboard.press("Enter")
    start = round(first["end"] + 0.2, 2)
    page.click("#set-times"), page.keyboard.press("Control+a"), page.keyboard.type(f"{start}\n")
    expect(page.locator("#transcript")).to_be_focused()
    new = wait_for(lambda: (own := segments(page)[1])["start"] != first["end"] and own, 30)
    assert (new["text"], new["speaker"], new["start"]) == (" Does it?", "Bo", start)


def test_an_emptied_sentence_keeps_its_place_and_any_can_go_back(page, text):
    place_caret(page, "|My"), page.keyboard.press("Shift+End"), page.keyboard.press("Delete")
    place_caret(page, "coat| because"), page.keyboard.press("Enter"), page.keyboard.type("now ")
    saved(page), page.reload()
    page.locator("#transcript p.blank").click(), page.click("#restore")
    place_caret(page, "now| because"), page.click("#restore")
    assert lines(page) == SENTENCES[:3] and downloaded(page, "txt").strip() == text


def test_a_drag_selects_across_sentences_and_gives_them_to_a_speaker(page, text):
    first, last = (page.locator(".word", has_text=w).bounding_box() for w in ("yellow", "brother"))
    page.mouse.move(first["x"] + 9, first["y"] + 9), page.mouse.down()
    page.mouse.move(last["x"] + 19, last["y"] + 9, steps=4), page.mouse.up()
    page.click("#set-speaker"), page.keyboard.type("Bo"), page.keyboard.press("Enter")
    expect(page.locator(".speaker")).to_have_count(2)
    assert downloaded(page, "txt").splitlines()[1] == "Bo: yellow flowers. My brother"


def test_speakers_are_merged_only_when_asked_and_that_can_be_undone(page, text):
    def speakers_are(*names):
        wait_for(lambda: [each.get("speaker") for each in segments(page)] == list(names), 30)

    page.click("#set-speaker"), page.keyboard.type("A"), page.click("#speaker-all")
    speakers_are("A", "A", "A")
    for word, name in (("station", "Bo"), ("coat", "Bo")):
        page.locator(".word", has_text=word).click()
        page.click("#set-speaker"), page.keyboard.type(name), page.keyboard.press("Enter")
    speakers_are("A", "Bo", "Bo")
    with page.expect_event("dialog") as question:
        page.locator(".speaker").last.click(), page.keyboard.type("A"), page.keyboard.press("Enter")
    assert "Merge" in question.value.message
    speakers_are("A", "A", "A")
    page.click("#undo")
    speakers_are("A", "Bo", "Bo")


@only_in_chromium
def test_an_input_method_writes_once_while_another_tab_s_edit_comes_in(page, text):
    other, session = another_tab(page), page.context.new_cdp_session(page)
    place_caret(page, "old| house")
    compose(session, "に")
    retype(other, "garden", "park"), saved(other)
    page.wait_for_timeout(500)
    compose(session, "にわ")
    session.send("Input.insertText", {"text": "庭"})
    page.keyboard.type("!")
    expected = text.replace("garden", "park").replace(" old", " old庭!")
    assert downloaded(page, "txt").strip() == shown(page) == expected


@only_in_chromium
def test_text_that_an_input_method_still_holds_is_not_called_saved(page, text):
    closing_warns = "!dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    session = page.context.new_cdp_session(page)
    place_caret(page, "old| house")
    compose(session, "に")
    assert page.inner_text("#saved") == "Saving" and page.evaluate(closing_warns)
    compose(session, "")
    saved(page)
    assert shown(page) == text and not page.evaluate(closing_warns)


@only_in_chromium
def test_an_input_method_that_only_takes_up_a_word_leaves_it_saved(page, text):
    session = page.context.new_cdp_session(page)
    place_caret(page, "old| house")
    for _ in "old":
        page.keyboard.press("Shift+ArrowLeft")
    for word, state in (("old", "Saved"), ("olde", "Saving")):
        compose(session, word)
        assert page.inner_text("#saved") == state


@only_in_chromium
def test_leaving_a_recording_keeps_the_text_that_an_input_method_holds(page, text):
    session = page.context.new_cdp_session(page)
    place_caret(page, "old| house")
    compose(session, "집")
    page.evaluate("location.hash = ''")  # as Back does, with no click that ends the composition
    expect(page.locator("#result")).to_be_hidden()
    page.go_back()
    expect(page.locator("#transcript")).to_contain_text("old집 house")
    assert "old집 house" in segments(page)[0]["text"]


def test_keys_work_the_player_while_typing(page, text):
    page.locator(".word", has_text="coat").click()
    at = page.evaluate("audio.currentTime")
    page.keyboard.press("F1"), page.keyboard.press("F3")
    assert page.evaluate("[audio.currentTime, audio.playbackRate]") == pytest.approx([at - 3, 0.75])
    page.keyboard.press("Control+Enter")
    assert page.evaluate("audio.currentTime") >= at and not page.evaluate("audio.paused")
    page.keyboard.press("Escape")
    assert page.evaluate("audio.paused") and shown(page) == text


def test_the_text_has_most_of_the_window_and_follows_the_caret_and_the_audio(page, text):
    page.set_viewport_size({"width": 1366, "height": 660})
    assert page.locator("#transcript").bounding_box()["height"] > 400
    place_caret(page, "|Please")
    for _ in range(30):
        page.keyboard.press("Enter")
    expect(page.locator(".word", has_text="Please")).to_be_in_viewport()
    page.evaluate("audio.currentTime = 1")
    expect(page.locator(".word.now")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("sought", "added", "expected"),
    [
        ("don", "dawn", "Dawn, don't. It’s it. That is كَتَبَ"),
        ("it", "$&", "Don, don't. It’s $&. That is كَتَبَ"),
        ("it's", "all", "Don, don't. All it. That is كَتَبَ"),
        ("it. that", "so, it", "Don, don't. It’s so, it is كَتَبَ"),
        ("كتب", "x", "Don, don't. It’s it. That is x"),
    ],
)
def test_find_and_replace(page, text, sought, added, expected):
    place_caret(page, "|The"), page.keyboard.press("Control+a")
    page.keyboard.type("Don, don't. It’s it.\nThat is "), page.keyboard.insert_text("كَتَبَ")
    page.click("#open-find"), page.fill("#find", sought), page.fill("#replacement", added)
    expect(page.locator("#found")).to_have_text("1 of 1")
    page.click("#replace-all" if sought == "don" else "#replace")
    assert downloaded(page, "txt").strip() == expected


def test_the_unsaved_edits_of_the_first_release_are_taken_over(page, text):
    rows = [
        {
            key: {"id": 1, "text": own, "speaker": ""}
            for key, own in (("edit", "No."), ("saved", SENTENCES[1]))
        }
    ]
    page.evaluate("rows => localStorage.setItem(location.hash.slice(1), rows)", json.dumps(rows))
    page.add_init_script(
        """const send = fetch, allowed = new Promise((allow) => (window.allowSaving = allow));
        fetch = async (url, how) => (how?.method === "PATCH" && (await allowed), send(url, how));"""
    )
    page.reload()
    expect(page.locator("#transcript p").nth(1)).to_have_text("No.")
    assert page.inner_text("#saved") == "Saving"
    page.evaluate("allowSaving()")
    assert segments(page)[1]["text"] == " No." and not page.evaluate("localStorage.length")


def test_deleting_a_whole_line_leaves_the_next_its_speaker(page, text):
    place_caret(page, "|My"), page.click("#set-speaker")
    page.keyboard.type("Bo"), page.keyboard.press("Enter")
    expect(page.locator(".speaker").first).to_be_visible()
    place_caret(page, "|The"), page.keyboard.press("Shift+ArrowDown"), page.keyboard.press("Delete")
    first = segments(page)[0]
    assert (first["text"].strip(), first["speaker"]) == (SENTENCES[1], "Bo")


def test_what_is_saved_has_the_spaces_and_the_order_that_are_shown(page, text):
    place_caret(page, "breakfast.|"), page.keyboard.type(" Yes "), page.keyboard.press("Delete")
    place_caret(page, "flowers.|"), page.keyboard.press("Enter")
    page.keyboard.type("Is that really so, do you think, after all? I did not know.")
    place_caret(page, "all?| I"), page.keyboard.press("Enter")
    assert [each["text"].strip() for each in segments(page)] == lines(page)
    assert lines(page)[2] == "I did not know." and "Yes Please" in lines(page)[3]


def test_the_caret_reaches_all_of_a_long_text(page, site, recording):
    job = site.ended(site.submit(recording.read_bytes()))["id"]
    said = [f"Line number {number}." for number in range(1200)]
    [file] = site.data_dir.glob(f"jobs/{job}/transcript-*")
    file.write_bytes(stored.written(spoken(said, "AB")))
    for cache in site.data_dir.glob(f"jobs/{job}/segments-*"):
        cache.unlink()
    page.goto(f"{site.url}/#{job}"), page.reload(), saved(page)

    def types(word, line):
        page.keyboard.type(f"{word} ")
        said[line] = f"{word} {said[line]}"
        expect(page.locator(".word", has_text=word)).to_be_in_viewport()

    place_caret(page, "|Line number 600."), types("Middle", 600)
    for key in ("Home", *["ArrowDown"] * 60):
        page.keyboard.press(key)
    types("Lower", 660)
    page.keyboard.press("Control+End"), page.keyboard.press("Home"), types("Last", -1)
    page.keyboard.press("Control+Home"), types("First", 0)
    assert [segment["text"].strip() for segment in segments(page)] == said
    page.keyboard.press("Control+a"), page.keyboard.type("All.")
    assert downloaded(page, "txt").strip().endswith(": All.") and lines(page) == ["All."]
