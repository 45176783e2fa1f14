"""How `auto` fetches and loads its models. The stand-in plays each of them."""

import asyncio
import io
import subprocess
import sys
import threading

import pytest

from asr_server import settings
from asr_server.catalogue import GRANITE
from asr_server.errors import EngineUnavailable, ModelLoadError
from asr_server.options import Options
from asr_server.pool import pool as pool_module
from asr_server.pool.lazy import LazyModel
from asr_server.pool.pool import Pool
from asr_server.settings import Settings
from asr_server.transcriber import Transcriber
from tests.support import stand_in
from tests.support.media import wav
from tests.support.speech import SENTENCES, say

STUCK = """
import asyncio, threading
from asr_server.pool.auto.members import _in_daemon_thread
async def main():
    _in_daemon_thread(threading.Event().wait).cancel()
asyncio.run(main())
"""


def test_a_download_does_not_keep_the_process_from_ending():
    assert subprocess.run([sys.executable, "-c", STUCK], timeout=120).returncode == 0


def test_a_download_never_holds_up_the_event_loop():
    begun, may_end = threading.Event(), threading.Event()
    lazy = LazyModel("nobody/absent", lambda name: (begun.set(), may_end.wait(60)) and "model")

    async def ask():
        with pytest.raises(EngineUnavailable, match="being fetched"):
            lazy.get()

    asyncio.run(ask())
    assert begun.wait(60) and not lazy.model
    may_end.set()
    assert lazy.get() == "model"


def test_nothing_is_fetched_before_a_window_needs_it(monkeypatch):
    monkeypatch.setattr(pool_module, "find_checkpoint", lambda *_: pytest.fail("It was fetched"))
    pool = Pool(Settings(device="cpu"))
    assert pool.resolve(Options(language="pl"))[0] is pool.auto


def test_a_model_that_cannot_be_fetched_is_not_asked_for_again_at_once(
    stand_in_family, monkeypatch
):
    find, asked = pool_module.find_checkpoint, []

    def find_checkpoint(name, revision):
        asked.append(name)
        if name == GRANITE:
            raise ModelLoadError("The Hub cannot be reached.")
        return find(name)

    async def models_that_write():
        pool = Pool(Settings(device="cpu"))
        await pool.start_only(pool.auto)
        try:
            call = Transcriber(pool).transcribe
            return [(await call(io.BytesIO(clip), Options(language="en"))).model for _ in range(2)]
        finally:
            await pool.close()

    clip = wav(say(SENTENCES[0]))
    monkeypatch.setattr(settings, "CPU_MODEL", str(stand_in.FOLDER))
    monkeypatch.setattr(pool_module, "find_checkpoint", find_checkpoint)
    assert asyncio.run(models_that_write()) == [str(stand_in.FOLDER)] * 2
    assert asked.count(GRANITE) == 1
