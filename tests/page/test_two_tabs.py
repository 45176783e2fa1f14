"""No edit is lost: not to another tab, another person, or a server that is away."""

import os
import random

import pytest
from playwright.sync_api import expect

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
    transcribe,
)
from tests.support.speech import SENTENCES

CONTENT = "**/content*"


@pytest.fixture
def text(page, recording):
    return transcribe(page, recording)


def cut_off(*tabs):
    for tab in tabs:
        tab.route(CONTENT, lambda route: route.abort())


@pytest.mark.parametrize(("choice", "kept"), [("#mine", "sister"), ("#theirs", "uncle")])
def test_a_real_conflict_shows_both_versions(page, text, choice, kept):
    other = another_tab(page)
    cut_off(page)
    retype(other, "brother", "uncle"), retype(other, "station", "shop"), saved(other)
    retype(page, "brother", "sister"), retype(page, "morning", "day")
    page.unroute(CONTENT)
    expect(page.locator("#versions td")).to_contain_text(["My sister", "My uncle"])
    page.click(choice)
    expected = text.replace("station", "shop").replace("morning", "day").replace("brother", kept)
    assert downloaded(page, "txt").strip() == shown(page) == expected
    expect(other.locator("#transcript")).to_contain_text(f"{kept} walks to the shop every day")
    page.click("#undo")  # gives the other version of that word alone
    assert downloaded(page, "txt").strip() == expected.replace(
        kept, ({"sister", "uncle"} - {kept}).pop()
    )


def test_the_edits_of_closed_tabs_reach_the_server(page, text):
    tabs = [another_tab(page), another_tab(page)]
    cut_off(*tabs)
    for tab, word in zip(tabs, ("brother", "morning"), strict=True):
        retype(tab, word, word.upper())
        expect(tab.locator("#saved")).to_have_text("Not saved yet")
    for tab in tabs:
        tab.close()
    page.reload()
    expect(page.locator("#transcript")).to_contain_text(
        "BROTHER walks to the station every MORNING"
    )
    assert "BROTHER" in downloaded(page, "txt") and not page.evaluate("localStorage.length")


@only_in_chromium
def test_an_answer_that_is_lost_is_no_conflict_with_oneself(page, text):
    page.route("**/content", lambda route: (route.fetch(), route.abort()), times=1)
    retype(page, "brother", "sis")
    expect(page.locator("#saved")).to_have_text("Not saved yet")
    page.keyboard.type("ter")
    assert downloaded(page, "txt").strip() == text.replace("brother", "sister")


@only_in_chromium
def test_an_undo_counts_after_an_answer_was_lost(page, text):
    page.route("**/content", lambda route: (route.fetch(), route.abort()), times=1)
    retype(page, "brother", "x")
    expect(page.locator("#saved")).to_have_text("Not saved yet")
    page.keyboard.press("Control+z"), saved(page)
    assert downloaded(page, "txt").strip() == shown(page) == text


def test_a_closed_tab_s_edit_merges_with_a_later_split(page, site, text):
    cut_off(other := another_tab(page))
    retype(other, "walks", "runs")
    expect(other.locator("#saved")).to_have_text("Not saved yet")
    address = page.url
    page.goto("about:blank"), other.close()
    edit = {"revision": 0, "split": [{"id": 1, "before": 2}]}
    site.http.patch(f"/v1/audio/jobs/{address.partition('#')[2]}/content", json=edit)
    page.goto(address)
    expect(page.locator("#transcript")).to_contain_text("runs")
    assert downloaded(page, "txt").strip() == text.replace("walks", "runs")
    assert lines(page)[1] == "My brother"


def test_another_person_s_correction_shows_when_the_recording_is_opened_again(page, site, text):
    address = page.url
    page.evaluate("history.back()")
    edit = {"revision": 0, "split": [{"id": 1, "before": 2}]}
    site.http.patch(f"/v1/audio/jobs/{address.partition('#')[2]}/content", json=edit)
    page.go_forward()
    expect(page.locator("#transcript p").nth(1)).to_have_text("My brother")


def test_unsaved_edits_are_told_of_while_another_recording_is_open(page, recording, text):
    page.route("**/content", lambda route: route.abort())
    retype(page, "brother", "sister")
    page.set_input_files("#file", recording)
    expect(page.locator("#transcript")).to_contain_text("brother")
    expect(page.locator("#error")).to_contain_text("are not saved yet")
    page.unroute("**/content"), saved(page)
    expect(page.locator("#error")).to_be_hidden()


def edit_at_random(tab, model, own, rng, fresh):
    """One edit at a word of the tab's own. `model` has words, and None where a sentence ends."""
    place = model.index(word := rng.choice(sorted(own)))
    opens, ends = place == 0 or model[place - 1] is None, model[place + 1] is None
    action = rng.choice(["retype", "insert", "delete", "break", "undo"])
    if action == "retype":
        place_caret(tab, f"|{word}|"), tab.keyboard.type(new := next(fresh))
        model[place] = new
        own ^= {word, new}
    elif action == "insert":
        place_caret(tab, f"{word}|"), tab.keyboard.type(f" {(new := next(fresh))}")
        model.insert(place + 1, new), own.add(new)
    elif action == "delete" and not (opens or ends) and model[place - 1] in own and len(own) > 5:
        place_caret(tab, f"| {word}|"), tab.keyboard.press("Backspace")
        model.pop(place), own.remove(word)
    elif action == "break" and place and model[place - 1 - opens] in own:
        place_caret(tab, f"|{word}"), tab.keyboard.press("Backspace" if opens else "Enter")
        model.pop(place - 1) if opens else model.insert(place, None)
    elif action == "undo":
        place_caret(tab, f"{word}|"), tab.keyboard.press("Enter"), tab.keyboard.press("Control+z")


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_CASES", 300)) // 100))
def test_random_edits_in_two_tabs_give_what_a_plain_model_does(page, text, seed):
    """The tabs share the second sentence, and go off and on line."""
    rng, fresh = random.Random(seed), (f"w{number}x" for number in range(10_000))
    words = [[next(fresh) for _ in sentence.split()] for sentence in SENTENCES[:3]]
    place_caret(page, "|The"), page.keyboard.press("Control+a")
    page.keyboard.type("\n".join(map(" ".join, words))), saved(page)
    model = [each for line in words for each in (*line, None)]
    tabs = {page: {*words[0], *words[1][:5]}, another_tab(page): {*words[1][5:], *words[2]}}
    for _ in range(40):
        tab = rng.choice(list(tabs))
        edit_at_random(tab, model, tabs[tab], rng, fresh)
        if rng.random() < 0.3:
            tab.unroute(CONTENT), cut_off(tab) if rng.random() < 0.5 else tab.wait_for_timeout(700)
    for tab in tabs:
        tab.unroute(CONTENT), saved(tab)
    expected = [line.strip() for line in " ".join(each or "|" for each in model).split("|")[:-1]]
    stored = segments(page)
    assert [segment["text"].strip() for segment in stored] == expected
    starts = [word["start"] for segment in stored for word in segment["words"]]
    assert starts == sorted(starts)
    for tab in tabs:
        tab.reload(), saved(tab)
        assert list(filter(None, lines(tab))) == expected
