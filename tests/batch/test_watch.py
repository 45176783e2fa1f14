import os
import signal
import subprocess
import time

import pytest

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
    command = [*COMMAND, "transcribe", folder, "--watch", "--server", stand_in.url, "--keep"]
    variables = os.environ | {"ASR_DATA_DIR": str(tmp_path / "data")}

    def kept():
        return stand_in.http.get("/v1/audio/jobs?q=inbox").json()["data"]

    def first_summary():
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as watch:
            try:
                return next(line for line in watch.stderr if "already done" in line)
            finally:
                watch.send_signal(signal.SIGINT)

    for number in (1, 2):
        (folder / f"inbox {number}.wav").write_bytes(wav(talk(SENTENCES[number : number + 1])))
    assert first_summary().startswith("2 transcribed")
    for job in kept():
        stand_in.http.delete(f"/v1/audio/jobs/{job['id']}").raise_for_status()
    assert "2 sent before" in first_summary() and kept() == []
    (folder / "inbox 2.wav").write_bytes(wav(talk(SENTENCES[3:4])))
    assert "1 sent before" in first_summary()
    assert [job["filename"] for job in kept()] == ["inbox 2.wav"]


def test_watching_needs_somewhere_for_the_results(batch, archive):
    assert "--output-dir" in batch("in", "--watch", status=2).stderr
    assert "takes folders" in batch("in/a/x.wav", "--watch", "-o", "out", status=2).stderr
    assert "cannot be printed" in batch("in/a/x.wav", "-f", "docx", status=2).stderr
