import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.media import wav
from tests.support.receiver import receiving
from tests.support.server import wait_for
from tests.support.speech import SENTENCES, conversation, say, say_in, talk
from tests.support.stand_in import HOLD

JOBS = "/v1/audio/jobs"


@pytest.fixture(scope="module")
def clip():
    return wav(talk(SENTENCES[:3]))


@pytest.fixture(scope="module")
def done(stand_in, clip):
    return stand_in.ended(stand_in.submit(clip, metadata='{"case": [17, "é"], "redact": true}'))


@pytest.fixture(scope="module")
def heard(server, clip):
    """A job that the real model has done."""
    return server.ended(server.submit(clip))


def test_a_completed_job_describes_itself(stand_in, done, clip):
    assert (done["status"], done["progress"], done["error"]) == ("completed", 1, None)
    assert done["metadata"] == {"case": [17, "é"], "redact": True}
    assert done["created_at"] <= done["started_at"] <= done["finished_at"]
    assert done["expires_at"] - done["finished_at"] == 7 * 24 * 3600
    assert stand_in.http.get(f"{JOBS}/{done['id']}/audio").content == clip
    assert stand_in.http.post(f"{JOBS}/{done['id']}/cancel").json() == done


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"response_format": "text"},
        {"response_format": "md"},
        {"response_format": "srt", "max_line_width": 20, "max_line_count": 1},
        {"response_format": "vtt"},
    ],
)
def test_every_format_is_what_a_plain_request_gives(server, heard, clip, layout):
    assert server.content(heard["id"], **layout).text == server.post(clip, **layout).text


def test_words_and_logprobs_can_be_asked_for_later(server, heard):
    query = {"timestamp_granularities[]": "word", "include[]": "logprobs"}
    body = server.content(heard["id"], response_format="verbose_json", **query).json()
    assert body["words"][0]["word"] == "The" and body["logprobs"][0]["token"] == " The"
    assert server.content(heard["id"], response_format="tsv").text.startswith("start\tend\ttext")


@pytest.mark.parametrize(
    "query", [{"response_format": "diarized_json"}, {"response_format": "x"}, {"max_line_width": 1}]
)
def test_what_was_not_stored_is_not_made_up(stand_in, done, query):
    assert stand_in.content(done["id"], **query).json()["error"]["param"] in query


def test_speakers_and_translation(server):
    talk = wav(conversation(zip(["Linda", "John"] * 4, SENTENCES, strict=False)))
    spoken = server.submit(talk, speakers=2, response_format="diarized_json")
    german = server.submit(wav(say_in("de", "Guten Morgen, wie geht es dir?")), task="translate")
    assert server.ended(spoken)["status"] == "completed"
    turns = server.content(spoken).json()["segments"]
    assert turns == server.post(talk, speakers=2).json()["segments"] and turns[1]["speaker"] == "B"
    assert server.ended(german)["task"] == "translate"
    assert server.content(german, response_format="verbose_json").json()["task"] == "translate"


@pytest.mark.parametrize(
    "fields",
    [
        {"language": "klingon"},
        {"stream": "true"},
        {"task": "sing"},
        {"keep": "for a while"},
        {"metadata": "[1]"},
        {"metadata": '{"a": NaN}'},
        {"metadata": '{"a": "\\ud800"}'},
        {"webhook_url": "file:///etc/passwd"},
        {"webhook_url": "http://127.0.0.1:99999/"},
        {"webhook_url": "http://other.invalid/"},
        {"webhook_url": "http://127.0.0.1@other.invalid/"},
        {"webhook_url": "http://127.0.0.1.other.invalid/"},
    ],
)
def test_a_bad_field_is_refused_at_once(stand_in, clip, fields):
    response = stand_in.post(clip, "jobs", **fields)
    assert response.status_code == 400 and response.json()["error"]["param"] in fields


def test_metadata_has_a_limit(stand_in, clip):
    response = stand_in.post(clip, "jobs", metadata=json.dumps({"a": "x" * 9000}))
    assert (response.status_code, response.json()["error"]["param"]) == (413, "metadata")


def test_a_file_that_is_not_audio_fails_with_the_cause(stand_in):
    job = stand_in.ended(stand_in.submit(b"not audio" * 50))
    assert (job["status"], job["error"]["code"]) == ("failed", "invalid_audio")
    refusal = stand_in.content(job["id"])
    assert refusal.status_code == 409 and job["error"]["message"] in refusal.text
    assert stand_in.http.get(f"{JOBS}/{job['id']}/audio").content == b"not audio" * 50


def test_a_job_that_its_options_failed_is_retried_with_others(stand_in, clip):
    first = stand_in.transcribe(clip).text.split()[0]
    growing = json.dumps({first: "0 0"} | {str(n): f"{n + 1} {n + 1}" for n in range(40)})
    id = stand_in.submit(clip, replacements=growing, response_format="text")
    assert stand_in.ended(id)["error"]["param"] == "replacements"
    assert stand_in.http.post(f"{JOBS}/{id}/retry", data={"replacements": "{}"}).status_code == 202
    assert stand_in.ended(id)["status"] == "completed"
    assert stand_in.content(id).text == stand_in.post(clip, response_format="text").text


@pytest.mark.parametrize("route", ["content", "audio"])
def test_a_wish_to_hide_text_is_refused(stand_in, done, route):
    refusal = stand_in.http.get(f"{JOBS}/{done['id']}/{route}", params={"redact": "pci"})
    assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, "redact")


def test_one_key_gives_one_job(stand_in, clip):
    key = {"Idempotency-Key": "first"}
    with ThreadPoolExecutor() as threads:
        [id] = set(threads.map(lambda _: stand_in.submit(clip, key), range(6)))
    assert (
        stand_in.ended(id)
        == stand_in.http.get(JOBS, params={"idempotency_key": "first"}).json()["data"][0]
    )
    assert stand_in.post(wav(say("Other.")), "jobs", key).status_code == 409
    stand_in.http.delete(f"{JOBS}/{id}")
    assert stand_in.submit(clip, key) != id


def test_pages_hold_while_jobs_are_deleted(stand_in):
    ids = [stand_in.submit(b"x") for _ in range(5)]
    stand_in.ended(ids[-1]), stand_in.ended(ids[0])
    page = stand_in.http.get(JOBS, params={"limit": 2}).json()
    assert [job["id"] for job in page["data"]] == [ids[4], ids[3]] and page["has_more"]
    stand_in.http.delete(f"{JOBS}/{page['last_id']}")
    assert stand_in.http.get(JOBS, params={"after": page["last_id"]}).json()["first_id"] == ids[2]
    failed = stand_in.http.get(
        JOBS, params={"status": "failed", "order": "asc", "limit": 100}
    ).json()
    assert {job["status"] for job in failed["data"]} == {"failed"} and failed["last_id"] == ids[4]
    for query in ({"limit": 0}, {"status": "erasing"}, {"after": "x"}):
        assert stand_in.http.get(JOBS, params=query).json()["error"]["param"] in query
    assert stand_in.job("job_%00")["error"]["code"] == "job_not_found"


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_the_work_stops_and_the_files_go(stand_in, action):
    id = stand_in.submit(wav(talk(SENTENCES[:1] * 40)), keywords=HOLD, language="en")
    wait_for(lambda: stand_in.job(id)["progress"] and stand_in.metric("asr_queue_depth"))
    assert stand_in.content(id).status_code == 409
    wait_for(lambda: stand_in.metric("asr_jobs_running") == 1, 30)  # it is counted each second
    assert (
        stand_in.transcribe(wav(say(SENTENCES[0]))).text and stand_in.job(id)["status"] == "running"
    )
    before, folder = stand_in.metric("asr_audio_seconds_total"), stand_in.data_dir / "jobs" / id
    if action == "cancel":
        assert stand_in.http.post(f"{JOBS}/{id}/cancel").json()["status"] == "cancelled"
        assert not (folder / "audio").exists()
    else:
        assert stand_in.http.delete(f"{JOBS}/{id}").json()["deleted"] and not folder.exists()
        assert stand_in.job(id)["error"]["code"] == "job_not_found"
    wait_for(
        lambda: not (stand_in.metric("asr_queue_depth") or stand_in.metric("asr_jobs_running"))
    )
    assert stand_in.metric("asr_audio_seconds_total") == before  # it did not run to its end


def test_a_webhook_is_signed_and_retried_and_follows_no_redirect(stand_in, clip):
    with receiving(307) as receiver:
        job = stand_in.ended(
            stand_in.submit(clip, webhook_url=receiver.url, **{"metadata[a]": "b"})
        )
        wait_for(lambda: len(receiver.events) == 2)
    first, second = receiver.events
    assert first == second and (first["type"], first["path"]) == ("job.completed", "/hook")
    assert first["data"] == job and job["metadata"] == {"a": "b"}


def test_a_transcript_is_corrected_and_its_original_stays(stand_in, clip):
    id = stand_in.ended(stand_in.submit(clip))["id"]
    original = stand_in.content(id, response_format="srt").text

    def patch(revision, **edit):
        return stand_in.http.patch(f"{JOBS}/{id}/content", json={"revision": revision} | edit)

    assert (
        patch(0, segments=[{"id": 0, "text": ""}, {"id": 1, "speaker": "A"}]).json()["revision"]
        == 1
    )
    assert patch(0, segments=[{"id": 1, "text": "Stale."}]).status_code == 409
    [changed] = patch(1, segments=[{"id": 2, "text": "Bring <b>."}]).json()["segments"]
    assert [word["word"] for word in changed["words"]] == ["Bring", " <b>."]
    with ThreadPoolExecutor() as threads:
        racing = threads.map(lambda _: patch(2, speakers={"A": "Ann"}).status_code, range(4))
        assert sorted(racing) == [200, 409, 409, 409]
    now = stand_in.content(id, response_format="verbose_json")
    assert [(s["id"], s.get("speaker")) for s in now.json()["segments"]] == [(1, "Ann"), (2, None)]
    assert now.headers["etag"] == '"3"' and stand_in.job(id)["revision"] == 3
    assert "&lt;b&gt;." in stand_in.content(id, response_format="vtt").text
    assert stand_in.content(id, response_format="srt", original=True).text == original
    for bad in ({"segments": [{"id": 9}]}, {"speakers": {"Z": "x"}}, {"text": "x"}):
        assert patch(3, **bad).status_code == 400
