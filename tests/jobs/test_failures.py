"""Faults of the server, of a recording and of the stored files, and retries."""

import asyncio
import errno
import json

import pytest

from asr_server.errors import EngineUnavailable, HarmfulAudio, ModelLoadError, UnreadableAudio
from asr_server.jobs import runner
from asr_server.jobs.store import JOBS as TABLE
from asr_server.text.data_urls import data_url
from tests.support.digits import FOLDER
from tests.support.jobs import JOBS
from tests.support.server import MODEL, wait_for

VOICES = {"known_speaker_names": "Al", "known_speaker_references": data_url(b"Al"), "diarize": "1"}


def retry(served, id, **how):
    return served.http.post(f"{JOBS}/{id}/retry", **how)


def test_a_fault_of_the_server_fails_no_job_however_long_it_lasts(serve, model):
    stale = OSError(errno.ESTALE, "Stale file handle")
    model.faults = [stale, EngineUnavailable("Gone."), ModelLoadError("No model.")] * 10
    job = (served := serve().work()).ended(served.submit())
    assert (job["status"], job["warnings"], len(model.runs)) == ("completed", [], 31)


def test_an_outage_uses_up_none_of_the_three_tries(either, serve, model):
    model.faults = [EngineUnavailable("Gone."), EngineUnavailable("Gone."), KeyError()] * 2
    assert (served := serve(**either).work()).ended(served.submit())["status"] == "completed"


def test_a_job_that_waits_out_a_fault_says_so_and_holds_up_no_other(serve, model, monkeypatch):
    monkeypatch.setattr(runner, "PAUSES", (999,))
    served, model.faults = serve().work(slots=1), [ModelLoadError("There is no speaker model.")]
    first = served.submit().json()["id"]
    assert served.ended(served.submit())["status"] == "completed"
    job = served.job(first)
    assert job["status"] == "queued" and "no speaker model" in job["warnings"][0]


@pytest.mark.parametrize(
    ("fault", "runs"), [(UnreadableAudio("No."), 1), (HarmfulAudio("No."), 1), (KeyError(), 3)]
)
def test_a_failed_job_keeps_all_that_a_retry_needs(serve, model, fault, runs):
    served, model.faults = serve().work(), [fault] * runs
    failed = served.ended(served.submit(language="de", metadata='{"a": 1}', **VOICES))
    assert failed["status"] == "failed" and failed["expires_at"] and len(model.runs) == runs
    served.service.eraser.sweep()
    job = served.ended(retry(served, failed["id"]))
    assert (job["status"], job["error"], job["metadata"]) == ("completed", None, {"a": 1})
    assert model.runs[-1] == model.runs[0]
    assert model.runs[-1].options.known_speaker_references == (b"Al",)
    assert retry(served, job["id"]).status_code == 409
    wait_for(lambda: not (served.folders()[0] / "work").exists())


NEW = {"languages": '["fr", "es"]', "task": "translate", "keep": "true"}


@pytest.mark.parametrize(
    "how",
    [
        {"data": NEW},
        {"params": NEW},
        {"files": {name: (None, value) for name, value in NEW.items()}},
        {"json": {"languages": ["fr", "es"], "task": "translate", "keep": True}},
    ],
)
def test_a_retry_takes_new_options_and_keeps_the_rest(serve, model, how):
    served, model.faults = serve().work(), [UnreadableAudio("No.")]
    id = served.ended(served.submit(language="de", prompt="Hello"))["id"]
    for bad in ({"language": "klingon"}, {"redact": "pci"}, {"stream": "1"}, {"model": "gone"}):
        assert retry(served, id, data=bad).json()["error"]["param"] in bad
    assert served.ended(retry(served, id, **how))["expires_at"] is None
    options = model.runs[-1].options
    assert (options.languages, options.task, options.prompt) == (("fr", "es"), "translate", "Hello")


def test_after_a_change_of_model_the_default_is_followed_and_a_name_is_missed(either, serve):
    before = serve(**either)
    sent = [before.submit(model=name) for name in ("", "whisper-1", MODEL)]
    before.close()
    served = serve(model=str(FOLDER), **either).work()
    *followed, named = map(served.ended, sent)
    assert [(job["status"], job["model"]) for job in followed] == [("completed", str(FOLDER))] * 2
    assert named["error"]["code"] == "model_not_found" and "/retry" in named["error"]["message"]
    again = served.ended(retry(served, named["id"], data={"model": "whisper-1"}))
    assert again["status"] == "completed"


def test_a_second_model_that_is_away_holds_up_no_job_of_the_default(serve):
    served = serve(models=[str(FOLDER)]).work()
    served.pool.models[1].is_resting = False
    assert served.ended(served.submit())["status"] == "completed"


def test_a_recording_under_which_the_server_keeps_dying_fails_alone(serve):
    served = serve()
    sent = [served.submit(), served.submit()]
    is_first = TABLE.c.id == sent[0].json()["id"]
    served.service.store.change(is_first, fruitless_starts=runner.MOST_STARTS)
    first, second = map(served.work().ended, sent)
    assert "in a row" in first["error"]["message"] and second["status"] == "completed"


def test_a_replica_that_was_taken_for_dead_cannot_finish_the_job(postgresql, serve):
    served = serve(**postgresql)
    store, _ = served.service.store, served.submit()
    slow = store.claim(False, "slow", "first")
    store.release("slow", is_blameless=False)
    assert not store.finish(slow, "completed")
    quick = store.claim(False, "quick", "second")
    assert quick.fruitless_starts == 2 and not store.claim(False, "slow", "third")


def test_each_replica_takes_what_its_own_model_has_room_for(postgresql, serve, model, monkeypatch):
    async def endless(*arguments, **keywords):
        await asyncio.Future()

    monkeypatch.setattr(model, "transcribe", endless)
    replicas = [serve(**postgresql).work(1), serve(**postgresql).work(3), serve(**postgresql)]
    store, *_ = [replica.service.store for replica in replicas]
    for _ in range(6):
        replicas[2].submit()
    wait_for(lambda: store.tally("running")[0] == 4)
    for replica in replicas:
        replica.http.portal.call(asyncio.sleep, 0.4)
    assert [len(store.running_on(each.service._replica)) for each in replicas] == [1, 3, 0]


@pytest.mark.parametrize("damage", [None, b"", b"\xff\x00", b"[]", b'{"format_version": 7}'])
def test_a_damaged_file_gives_one_error_and_the_others_are_read(serve, damage):
    served = serve().work()

    def damaged(pattern):
        id = served.ended(served.submit())["id"]
        [file] = served.settings.data_dir.glob(f"jobs/{id}/{pattern}")
        file.unlink() if damage is None else file.write_bytes(damage)
        return id

    def answers(id):
        calls = served.content(id), served.patch(id, 0), served.http.get(f"{JOBS}/{id}/audio")
        return [c.is_success or (c.status_code, c.json()["error"]["code"]) for c in calls]

    refused = (409, "job_damaged")
    assert answers(damaged("transcript-*")) == [refused, refused, True]
    assert answers(damaged("audio")) == [True, True, refused]
    assert answers(id := damaged("request*")) == [True, True, True]
    assert "damaged" in served.content(id).headers["x-asr-warnings"]
    assert all(served.http.delete(f"{JOBS}/{id}").is_success for id in served.ids())


@pytest.mark.parametrize(
    ("file", "given"), [("request.json", {}), ("work/references.json", VOICES)]
)
def test_a_queued_job_with_a_damaged_file_fails_and_can_be_retried(serve, file, given):
    served = serve()
    sent = served.submit(**VOICES)
    (served.folders()[0] / file).unlink()
    job = served.work().ended(sent)
    assert job["error"]["code"] == retry(served, job["id"]).json()["error"]["code"] == "job_damaged"
    again = retry(served, job["id"], content=json.dumps(given | {"language": "en"}))
    assert served.ended(again)["status"] == "completed"


def test_damaged_voice_samples_cost_a_retry_none_of_its_other_options(serve, model):
    served = serve()
    sent = served.submit(language="de", **VOICES)
    (served.folders()[0] / "work/references.json").unlink()
    id = served.work().ended(sent)["id"]
    assert "voice samples" in retry(served, id, data={"model": "whisper-1"}).text
    served.ended(retry(served, id, data=VOICES))
    assert model.runs[-1].options.languages == ("de",)
