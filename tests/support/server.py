"""Run the real command, as a user would."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import openai
import psutil

MODEL = "openai/whisper-tiny"
COMMAND = [sys.executable, "-m", "asr_server"]


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def wait_for(condition, seconds=240):
    """The limit only ends a hung test. It is no speed target."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Server:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path

    @property
    def log(self):
        with open(self._log_path) as log:
            return log.read()

    def wait_until_ready(self):
        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"Ready on (\S+)", self.log)

        self.url = wait_for(announced)[1]
        self.http = httpx.Client(base_url=self.url, timeout=240)
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)
        return self

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        with suppress(psutil.Error):
            return [child for child in children if "asr_server.worker" in child.cmdline()]
        return []

    def transcribe(self, data, model="whisper-1", **options):
        return self.client.audio.transcriptions.create(file=data, model=model, **options)

    def timed(self, data, **options):
        asked = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
        return self.transcribe(data, **asked, **options)

    def post(self, data, route="transcriptions", headers=None, **fields):
        files = {"file": ("upload", data)}
        return self.http.post(f"/v1/audio/{route}", files=files, data=fields, headers=headers)


@contextmanager
def started(*arguments, variables=None, port=0):
    with tempfile.NamedTemporaryFile() as log:
        command = [*COMMAND, "serve", "--port", str(port), *map(str, arguments)]
        environment = os.environ | (variables or {})
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        try:
            yield Server(process, log.name)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(40)
            process.kill()
