"""What a person does on the page."""

from playwright.sync_api import expect

AWKWARD_NAME = "<img src=x onerror=alert(1)> it's; $(a),b.wav"


def transcribe(page, file):
    page.set_input_files("#file", file)
    expect(page.locator("#downloads")).to_be_visible()
    return shown(page)


def shown(page):
    return " ".join(page.locator("#transcript p").all_inner_texts())


def retype(page, word, text):
    page.locator(".word", has_text=word).first.dblclick()
    page.keyboard.type(text)


def downloaded(page, kind):
    with page.expect_download() as download:
        page.get_by_role("button", name=kind.upper(), exact=True).click()
    return download.value.path().read_text()
