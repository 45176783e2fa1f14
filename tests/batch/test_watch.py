import asyncio
import io
import os
import signal
import subprocess
import time

import httpx
import pytest

from asr_server.batch.remote_jobs import RemoteJobs
from asr_server.batch.sent import Sent
from asr_server.errors import TranscriptionFailed
from tests.support.media import wav
from tests.support.server import COMMAND, wait_for
from tests.support.speech import SENTENCES, talk


@pytest.mark.slow
def test_files_are_transcribed_once_as_they_arrive_and_stay_in_the_library(stand_in, tmp_path):
    (folder := tmp_path / "in").mkdir()
    audio, out = wav(talk(SENTENCES[:2])), tmp_path / "out"
    command = [*COMMAND, "transcribe", folder, "--watch", "-o", out, "-f", "txt,docx"]

    def kept():
        return stand_in.http.get("/v1/audio/jobs?q=watched").json()["data"]

    with subprocess.Popen(
        [*command, "--server", stand_in.url, "--keep"], stderr=subprocess.PIPE, text=True
    ) as watching:
        try:
            assert "Watching" in watching.stderr.readline()
            (folder / "bad.wav").write_bytes(b"no audio")
            with (folder / "watched.wav").open("wb", buffering=0) as file:
                for at in range(0, len(audio), len(audio) // 12):
                    file.write(audio[at : at + len(audio) // 12]), time.sleep(0.4)
            wait_for((out / "watched.wav.docx").exists, 60)
            (folder / "watched again.wav").write_bytes(wav(talk(SENTENCES[2:4])))
            wait_for((out / "watched again.wav.txt").exists, 60)
        finally:
            watching.send_signal(signal.SIGINT)
        log = watching.stderr.read()
    assert log.count("Failed: ") == 1 and "Traceback" not in log and watching.returncode == 130
    assert [(job["filename"], job["expires_at"]) for job in kept()] == [
        ("watched again.wav", None),
        ("watched.wav", None),
    ]
    assert kept()[1]["duration"] == pytest.approx(len(audio) / 32_000, abs=0.01)


@pytest.mark.slow
def test_a_restart_with_no_output_folder_does_not_bring_back_a_deleted_job(stand_in, tmp_path):
    (folder := tmp_path / "in").mkdir()
    variables = os.environ | {"ASR_DATA_DIR": str(tmp_path / "data")}

    def kept():
        return stand_in.http.get("/v1/audio/jobs?q=inbox").json()["data"]

    def first_summary(*more):
        command = [*COMMAND, "transcribe", folder, "--watch", "--keep", "--server", *more]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as watch:
            try:
                return next(line for line in watch.stderr if "already done" in line)
            finally:
                watch.kill()

    for number in (1, 2):
        (folder / f"inbox {number}.wav").write_bytes(wav(talk(SENTENCES[number : number + 1])))
    assert first_summary(stand_in.url).startswith("2 transcribed")
    for job in kept():
        stand_in.http.delete(f"/v1/audio/jobs/{job['id']}").raise_for_status()
    (folder / "inbox 1.wav").touch()
    (folder / "inbox 2.wav").write_bytes(wav(talk(SENTENCES[3:4])))
    assert "1 deleted from the library" in first_summary(f"{stand_in.url}/v1/")
    assert [job["filename"] for job in kept()] == ["inbox 2.wav"]
    assert first_summary(stand_in.url, "--language", "en").startswith("2 transcribed")
    assert first_summary(stand_in.url, "--overwrite").startswith("2 transcribed")


@pytest.mark.parametrize("status, submissions", [("failed", 2), ("cancelled", 1)])
def test_a_watch_sends_a_failed_job_again_but_not_a_cancelled_one(tmp_path, status, submissions):
    stored, methods = [], []

    def answer(request):
        methods.append(request.method)
        job = {"id": "job_1", "status": status, "error": None}
        stored[:] = {"GET": stored, "POST": [job], "DELETE": []}[request.method]
        return httpx.Response(200, json=job | {"data": stored})

    for _ in range(2):
        http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
        jobs = RemoteJobs("http://127.0.0.1", http, "", keep=True, sent=Sent(tmp_path))
        with pytest.raises(TranscriptionFailed):
            asyncio.run(jobs.transcribe(io.BytesIO(b"audio"), {}, print))
    assert methods.count("POST") == submissions


def test_watching_needs_somewhere_for_the_results(batch, archive):
    assert "--output-dir" in batch("in", "--watch", status=2).stderr
    assert "takes folders" in batch("in/a/x.wav", "--watch", "-o", "out", status=2).stderr
    assert "cannot be printed" in batch("in/a/x.wav", "-f", "docx", status=2).stderr
