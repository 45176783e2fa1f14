"""Servers that are killed."""

import signal
import subprocess
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.crashes import survive
from tests.support.media import wav
from tests.support.postgres import postgres
from tests.support.receiver import WEBHOOKS, receiving
from tests.support.server import COMMAND, MODEL, run, started, started_stand_in, wait_for
from tests.support.speech import SENTENCES, conversation, errors, talk
from tests.support.stand_in import FOREIGN, SLOW

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(tmp_path):
    return {"ASR_DATA_DIR": str(tmp_path / "data")}


@pytest.fixture(scope="module")
def clips():
    return [wav(talk(SENTENCES[n % 4 :][:3])) for n in range(12)]


def test_jobs_survive_kills(stored, clips):
    unfinished, texts = survive(
        started_stand_in, stored, clips, kills=2, seed=1, longest_life=0.5, keywords=SLOW
    )
    assert unfinished[0] and all(ours == plain for ours, plain in texts)


def test_jobs_survive_a_lost_replica_and_a_restart_of_postgresql(stored, clips):
    with postgres() as database:
        unfinished, texts = survive(
            started_stand_in, stored, clips * 3, 1, 2, database, longest_life=0, keywords=SLOW
        )
    assert unfinished[0] and all(ours == plain for ours, plain in texts)


def test_a_replica_that_freezes_in_a_transaction_is_taken_over_and_can_still_exit(stored):
    with postgres() as database, ExitStack() as stack:
        variables = stored | {"ASR_DATABASE_URL": database.url}
        frozen = stack.enter_context(started_stand_in(variables=variables)).wait_until_ready()
        id = frozen.submit(wav(talk(SENTENCES * 6)), keywords=SLOW)
        wait_for(lambda: frozen.job(id)["status"] == "running")
        # Its next write waits for our lock. By the time it gets that, it cannot commit.
        with psycopg.connect(database.url) as ours:
            ours.execute("SELECT * FROM asr_jobs, asr_replicas FOR UPDATE")
            wait_for(lambda: ours.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
            frozen.process.send_signal(signal.SIGSTOP)
        stack.callback(frozen.process.send_signal, signal.SIGCONT)
        other = stack.enter_context(started_stand_in(variables=variables)).wait_until_ready()
        job = other.ended(id)
        frozen.process.send_signal(signal.SIGCONT)
        assert job["status"] == "completed" and wait_for(lambda: frozen.job(id) == job)
        frozen.process.terminate()
        assert frozen.process.wait(240) == 0 and "Traceback" not in frozen.log


def test_a_long_job_and_its_webhook_go_on_from_where_they_were(stored, tmp_path):
    turns = list(zip(["Linda", "John"] * 8, SENTENCES, strict=True)) * 10
    with receiving(500, 500) as receiver:
        with started("--model", MODEL, variables=stored | WEBHOOKS) as server:
            id = server.wait_until_ready().submit(wav(conversation(turns)), diarize="true")
            wait_for(lambda: server.job(id)["progress"] > 0.5)
            server.http.post(
                f"/v1/audio/jobs/{server.submit(b'x', webhook_url=receiver.url)}/cancel"
            )
            wait_for(lambda: receiver.events)
            server.process.kill()
        kept = len(list(tmp_path.glob("data/jobs/*/work/*")))
        with started("--model", MODEL, variables=stored | WEBHOOKS) as server:
            assert server.wait_until_ready().job(id)["progress"] > 0.5
            assert server.ended(id)["status"] == "completed"
            segments = server.content(id).json()["segments"]
            wait_for(lambda: len(receiver.events) >= 3)
            wait_for(lambda: not list(tmp_path.glob("data/jobs/*/work")))
            windows = server.job(id)["duration"] / 30
            assert kept and server.metric("asr_finish_reasons_total") < 0.8 * windows
    assert errors(SENTENCES * 10, " ".join(segment["text"] for segment in segments)) < 50
    assert {segment["speaker"] for segment in segments} == {"A", "B"}


def test_a_job_that_started_again_in_another_language_goes_on_in_that_one(stored, tmp_path):
    def kept_in_english():
        return sum('"language":"en"' in f.read_text() for f in tmp_path.glob("data/jobs/*/work/*"))

    audio, verbose = wav(talk(SENTENCES * 8)), {"response_format": "verbose_json"}
    with started_stand_in(variables=stored) as server:
        id = server.wait_until_ready().submit(audio, keywords=[FOREIGN, SLOW], **verbose)
        wait_for(lambda: kept_in_english() >= 3)
        server.process.kill()
    assert not list(tmp_path.glob("data/jobs/*/transcript-*"))
    with started_stand_in(variables=stored) as server:
        assert server.wait_until_ready().ended(id)["status"] == "completed"
        english = server.post(audio, language="en", **verbose).json()
        assert server.content(id).json()["segments"] == english["segments"]


def test_an_interrupted_batch_run_picks_its_job_up(stand_in, tmp_path):
    (tmp_path / "long.wav").write_bytes(wav(talk(SENTENCES * 4)))
    arguments = [
        "transcribe",
        tmp_path / "long.wav",
        "-o",
        tmp_path / "out",
        f"--keywords={SLOW}",
        "--server",
        stand_in.url,
    ]

    def ours():
        listed = stand_in.http.get("/v1/audio/jobs").json()["data"]
        return [job["id"] for job in listed if job["filename"] == "long.wav"]

    with subprocess.Popen([*COMMAND, *arguments]) as first:
        [id] = wait_for(ours)
        first.kill()
    text = stand_in.ended(id) and stand_in.content(id, response_format="text").text
    before = stand_in.metric("asr_audio_seconds_total")
    assert run(*arguments).returncode == 0
    assert (tmp_path / "out/long.wav.txt").read_text() == text
    assert stand_in.metric("asr_audio_seconds_total") == before and not ours()
