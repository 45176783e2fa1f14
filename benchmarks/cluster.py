"""Two replicas of whisper-tiny on a local Ray cluster. One is killed while it works."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import yaml
from huggingface_hub import constants

from asr_server.models.checkpoints.find import find_checkpoint
from tests.support.media import wav
from tests.support.postgres import postgres
from tests.support.server import COMMAND, MODEL, wait_for
from tests.support.speech import SENTENCES, errors, join, say, silence, talk

# The second replica can take 300 files to start, and the batch must still be running after that.
FILES, JOBS = 640, 24


@contextmanager
def cluster(scratch: Path, database_url: str):
    """From the shipped file, with one core a replica. It starts with one and must scale up."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = yaml.safe_load((Path(__file__).parents[1] / "configs/ray.yaml").read_text())
    config["http_options"]["port"] = port
    [application] = config["applications"]
    application["args"] |= {"model": str(find_checkpoint(MODEL).folder)}
    application["args"] |= {"database_url": database_url, "data_dir": str(scratch / "data")}
    [deployment] = application["deployments"]
    deployment["ray_actor_options"]["num_cpus"] = 1
    deployment["autoscaling_config"] |= {"max_replicas": 2, "upscale_delay_s": 1}
    (scratch / "ray.yaml").write_text(yaml.safe_dump(config))
    # Without this file in its HOME, Ray asks the cloud providers' metadata addresses where it is.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "HOME": str(scratch),
        "HF_HOME": constants.HF_HOME,
        "RAY_ADDRESS": "local",  # never a cluster that is already running
        "RAY_TMPDIR": str(scratch),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it on loopback
    }
    command = [Path(sys.executable).with_name("serve"), "run", scratch / "ray.yaml"]
    with (scratch / "log").open("w") as log:
        ray = psutil.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
    try:
        yield ray, f"http://127.0.0.1:{port}"
    except BaseException:
        print((scratch / "log").read_text()[-5000:])
        raise
    finally:
        family = [ray, *ray.children(recursive=True)] if ray.poll() is None else []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def workers(ray) -> list[psutil.Process]:
    found = []
    for process in ray.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if "asr_server.worker" in process.cmdline() else []
    return found


def requests_by_replica(scratch: Path) -> list[int]:
    logs = scratch.glob("ray/session_latest/logs/serve/replica_*.log")
    return sorted(log.read_text().count("POST /v1/audio/transcriptions 200") for log in logs)


def large_upload(url: str) -> None:
    audio = join(talk(SENTENCES[:4]), silence(1800), talk(SENTENCES[4:8]))
    data = wav(np.stack([audio, audio]))
    arrivals, started = [], time.perf_counter()
    route, form = f"{url}/v1/audio/transcriptions", {"stream": "true", "language": "en"}
    with httpx.stream("POST", route, files={"file": data}, data=form, timeout=300) as response:
        for line in filter(lambda line: line.startswith("data:"), response.iter_lines()):
            arrivals.append(round(time.perf_counter() - started, 1))
            last = json.loads(line[5:])
    wrong = errors(SENTENCES[:8], last["text"])
    print(f"A {len(data) / 1e6:.0f} MB upload: events at {arrivals} s, {wrong} word errors")


def sentences_of(file: int) -> list[str]:
    """Three sentences, in an order that no other file has."""
    steps = (0, 1 + file // 16 % 10, 12 + file // 160)
    return [SENTENCES[(file + step) % 16] for step in steps]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        postgres() as database,
        cluster(scratch := Path(name), database.url) as (ray, url),
    ):

        def ready():
            assert ray.poll() is None, "Ray did not start. Install it with make setup EXTRAS=ray."
            assert "Failed to update" not in (scratch / "log").read_text(), "No replica started."
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health").is_success

        wait_for(ready)
        large_upload(url)
        (scratch / "in").mkdir()
        said = [sentences_of(number) for number in range(FILES)]
        for number, sentences in enumerate(said):
            (scratch / f"in/{number}.wav").write_bytes(wav(join(*map(say, sentences))))
        command = [*COMMAND, "transcribe", "in", "-o", "out", "--server", url]
        with (scratch / "run").open("w") as log:
            run = subprocess.Popen(command, cwd=scratch, stderr=log)
        try:
            wait_for(lambda: sum(count >= 5 for count in requests_by_replica(scratch)) == 2)
            print(f"It scaled up. Requests by replica: {requests_by_replica(scratch)}")
            clips = [{"file": (scratch / f"in/{n}.wav").read_bytes()} for n in range(JOBS)]
            answers = (httpx.post(f"{url}/v1/audio/jobs", files=c, timeout=60) for c in clips)
            jobs = [f"{url}/v1/audio/jobs/{answer.json()['id']}" for answer in answers]
            victim = workers(ray)[0]
            victim.parent().kill()
            killed_at, written = time.time(), len(list(scratch.glob("out/*.txt")))
            print(f"Killed a replica at {written} of {FILES} files")
            assert written < FILES, "The batch ended before the kill. Raise FILES."
            status = run.wait(600)
        finally:
            run.kill()
        texts = [(scratch / f"out/{number}.wav.txt").read_text() for number in range(FILES)]
        own = sum(errors(*pair) <= 4 for pair in zip(said, texts, strict=True))
        print(f"Exit status {status}; {own} of {FILES} files have their own text")
        print(f"Requests by replica: {requests_by_replica(scratch)}")
        wait_for(lambda: all(httpx.get(job).json().get("finished_at") for job in jobs))
        unfinished = sum(httpx.get(job).json()["finished_at"] > killed_at for job in jobs)
        print(f"{unfinished} of {JOBS} jobs finished after the kill")
        texts = [httpx.get(f"{job}/content").json()["text"] for job in jobs]
        kept = sum(errors(*pair) <= 4 for pair in zip(said, texts, strict=False))
        print(f"{kept} of {JOBS} jobs from before the kill have their own text")
        assert unfinished, "Every job ended before the kill. Raise JOBS."
        assert not status and kept == JOBS and own == FILES and not victim.is_running()


if __name__ == "__main__":
    main()
