"""The page in real Chromium, or with PAGE_BROWSER=firefox in Firefox."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.media import wav
from tests.support.page import AWKWARD_NAME, IS_FIREFOX
from tests.support.server import PRESETS, started_stand_in
from tests.support.speech import SENTENCES, talk
from tests.support.stand_in import another

expect.set_options(timeout=120_000)


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / AWKWARD_NAME
    path.write_bytes(wav(talk(SENTENCES[:3], pause=1)))
    return path


@pytest.fixture(scope="module")
def browser(recording):
    with sync_playwright() as playwright:
        yield _firefox(playwright) if IS_FIREFOX else _chromium(playwright, recording)


def _firefox(playwright):
    """As Mozilla builds it, over WebDriver BiDi. No file can stand in for its microphone."""
    return playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which("firefox"))


def _chromium(playwright, recording):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={recording}%noloop", "--disable-quic"]
    return playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="session")
def reciter(tmp_path_factory):
    """A stand-in that writes the words of `recording`, whatever it hears."""
    return another(tmp_path_factory.mktemp("reciter"), SENTENCES[:3])


@pytest.fixture(scope="module")
def site(reciter):
    """The server whose page is opened."""
    with started_stand_in("--config", PRESETS, model=reciter) as running:
        yield running.wait_until_ready()


@pytest.fixture
def page(browser, site):
    """Starts with no jobs. Fails a test whose page throws, or fetches anything from elsewhere."""
    while jobs := site.http.get("/v1/audio/jobs").json()["data"]:
        for job in jobs:
            site.http.delete(f"/v1/audio/jobs/{job['id']}")
    with browser.new_context() as context:
        faults = []
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on(
            "request",
            lambda r: "//127.0.0.1:" in r.url or r.url[:5] == "data:" or faults.append(r.url),
        )
        context.on("dialog", lambda dialog: dialog.accept())
        page = context.new_page()
        page.goto(site.url)
        expect(page.locator("#model")).to_have_value("whisper-1")
        yield page
    assert faults == []
