"""A GPU's default model cannot translate, so another does. Small checkpoints stand for both."""

import asyncio

import httpx
import psutil
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import asr_server
from asr_server import settings
from asr_server.batch.local import Local
from asr_server.batch.remote import Remote
from asr_server.errors import EngineUnavailable, InvalidOption, ModelLoadError
from asr_server.options import Options, Priority
from asr_server.pool import pool as pool_module
from asr_server.pool.pool import Pool
from asr_server.server.openai.model_routes import model_routes
from asr_server.settings import Settings
from asr_server.system import build
from tests.support.cards import card
from tests.support.digits import FOLDER
from tests.support.media import wav
from tests.support.server import MODEL
from tests.support.speech import say_in


@pytest.fixture
def small_pair(nvidia_smi, cuda_build, monkeypatch):
    nvidia_smi(card(0), card(1))
    monkeypatch.setattr(build, "can_use_gpu", lambda engine: True)
    monkeypatch.setattr(settings, "TURBO_MODEL", str(FOLDER))
    monkeypatch.setattr(settings, "GPU_MODELS", {0: str(FOLDER)})
    monkeypatch.setattr(settings, "TRANSLATOR", MODEL)


@pytest.mark.parametrize(
    ("free_mib", "given", "is_beside"),
    [
        (24_000, {}, True),
        (6000, {}, False),
        ("[N/A]", {}, False),
        (24_000, {"batch_size": 512}, False),
        (24_000, {"models": ["Qwen/Qwen3-ASR-1.7B"]}, False),
    ],
)
def test_both_are_loaded_only_where_there_is_room(
    nvidia_smi, cuda_build, free_mib, given, is_beside
):
    nvidia_smi(card(free_mib=free_mib))
    assert Settings(**given).translator == "openai/whisper-medium"
    assert Settings(**given).translator_fits_beside_default == is_beside


def test_a_default_that_translates_has_no_translator(nvidia_smi, cuda_build):
    nvidia_smi(card(free_mib=4000))
    assert Settings().translator is None


def test_a_named_model_is_never_swapped_for_one_that_nobody_named(small_pair):
    with pytest.raises(InvalidOption, match="cannot translate"):
        Pool(Settings(model=str(FOLDER))).resolve(Options(task="translate"))


@pytest.mark.parametrize("name", ["", "whisper-1"])
def test_a_translation_goes_to_the_translator_on_the_default_models_cards(small_pair, name):
    pool = Pool.fetched(Settings(model_gpus={str(FOLDER): [1]}))
    [default] = pool.models
    assert pool.translator_name == MODEL and pool.resolve(Options(model=name))[0] is pool.auto
    model, options = pool.resolve(Options(model=name, task="translate"))
    assert (model.checkpoint.name, options.task) == (MODEL, "translate")
    assert pool.models == [default, model] and pool.first_models == [default]
    assert model.is_resting and [worker.card.index for worker in model.workers] == [1]


def test_a_translator_that_cannot_be_fetched_fails_only_translations(small_pair, monkeypatch):
    def unreachable(name):
        raise ModelLoadError("The Hub cannot be reached.")

    with monkeypatch.context() as patch:
        pool = Pool.fetched(Settings())
        patch.setattr(pool_module, "find_checkpoint", unreachable)
        pool.resolve(Options())
        with pytest.raises(ModelLoadError):
            pool.resolve(Options(task="translate"))
    assert pool.find("", translate=True).checkpoint.name == MODEL


def test_a_translation_that_waits_for_the_start_ends_with_the_server(small_pair):
    async def run():
        pool = Pool.fetched(Settings())
        waiting = asyncio.create_task(pool.find("", True).lease(Priority.NORMAL).__aenter__())
        await asyncio.sleep(0)
        await pool.close()
        with pytest.raises(EngineUnavailable, match="shutting down"):
            await asyncio.wait_for(waiting, 60)

    asyncio.run(run())


def test_a_batch_takes_the_translator_and_a_dry_run_does_not_fetch_it(
    small_pair, checkpoint, monkeypatch
):
    assert Local(Settings(), "", True, fetch=True).identity().revision == checkpoint.revision
    monkeypatch.setattr(settings, "TRANSLATOR", "asr-server/never-fetched")
    monkeypatch.setattr(pool_module, "find_checkpoint", lambda *_: pytest.fail("It was fetched"))
    Local(Settings(), "", True, fetch=False)


def test_a_batch_on_a_server_expects_the_translators_answers(small_pair, checkpoint, monkeypatch):
    (app := FastAPI()).include_router(model_routes(Pool.fetched(Settings())))
    monkeypatch.setattr(httpx, "get", lambda url, **_: TestClient(app).get(url))
    remote = Remote("http://127.0.0.1", None, None, True, 1)
    remote.check(Options(task="translate"))
    assert remote.identity().revision == checkpoint.revision


@pytest.mark.model
def test_on_a_small_card_the_translator_takes_the_defaults_place(small_pair):
    """The workers are real, and compute on the CPU."""
    clip = wav(say_in("de", "Guten Morgen, meine Damen und Herren."))
    before = set(psutil.Process().children())
    with asr_server.load(engine="transformers") as model:
        model.transcribe(clip, prompt="Hello.")  # so that `auto` starts its text decoder
        [default] = set(psutil.Process().children()) - before
        assert "morning" in model.transcribe(clip, task="translate", language="de").text.lower()
        assert not default.is_running()
    assert set(psutil.Process().children()) == before
