"""What a person does on the page."""

import os

import pytest
from playwright.sync_api import expect

IS_FIREFOX = os.environ.get("PAGE_BROWSER") == "firefox"
only_in_chromium = pytest.mark.skipif(IS_FIREFOX, reason="Playwright cannot do this in Firefox")
AWKWARD_NAME = "<img src=x onerror=alert(1)> it's; $(a),b.wav"


def transcribe(page, file):
    page.set_input_files("#file", file)
    expect(page.locator("#downloads")).to_be_visible()
    return shown(page)


def shown(page):
    return " ".join(page.locator("#transcript p").all_inner_texts())


def retype(page, word, text):
    page.locator(".word", has_text=word).first.dblclick()
    if IS_FIREFOX:  # which gets two single clicks from Playwright
        place_caret(page, f"|{word}|")
    page.keyboard.type(text)


def downloaded(page, kind):
    button = page.get_by_role("button", name=kind.upper(), exact=True)
    if IS_FIREFOX:  # Playwright gets no download from it
        page.evaluate("() => { window.file = new Promise((take) => (URL.createObjectURL = take)) }")
        page.evaluate("() => { HTMLAnchorElement.prototype.click = () => {} }")
        button.click()
        return page.evaluate("file.then((blob) => blob.text())")
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text()


def lines(page):
    return [line.strip() for line in page.locator("#transcript p").all_inner_texts()]


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def segments(page):
    """As the server has them, once all is saved."""
    saved(page)
    site, _, job = page.url.partition("#")
    url = f"{site}v1/audio/jobs/{job}/content?response_format=verbose_json"
    return page.request.get(url).json()["segments"]


def times(page):
    return [(word["start"], word["end"]) for each in segments(page) for word in each["words"]]


def another_tab(page):
    other = page.context.new_page()
    other.goto(page.url), saved(other)
    return other


def place_caret(page, text):
    """At the | in that text, or selecting what lies between two."""
    script = """(text) => {
      const parts = text.split("|"), whole = parts.join("");
      const line = [...transcript.querySelectorAll("p")].find((p) => p.textContent.includes(whole));
      const point = (offset) => {
        const nodes = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
        for (let node; (node = nodes.nextNode()); offset -= node.length) {
          if (offset <= node.length) return [node, offset];
        }
      };
      const start = line.textContent.indexOf(whole) + parts[0].length;
      transcript.focus();
      const end = start + (parts.length > 2 ? parts[1].length : 0);
      getSelection().setBaseAndExtent(...point(start), ...point(end));
    }"""
    page.evaluate(script, text)
