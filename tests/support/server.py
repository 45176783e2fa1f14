"""Run the real command, as a user would."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import openai
import psutil
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from tests.support import stand_in

MODEL = "openai/whisper-tiny"
COMMAND = [sys.executable, "-m", "asr_server"]
STAND_IN_COMMAND = [sys.executable, "-m", stand_in.__name__]
PRESETS = Path(__file__).with_name("presets.toml")


def run(*arguments, variables=None, command=COMMAND, **options):
    command = [*command, *map(str, arguments)]
    options.setdefault("env", os.environ | (variables or {}))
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


def metric(page, name, **labels):
    """The sum of the samples that have this name and these labels."""
    samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def form_around(data, **fields):
    """The body for `Server.raw`."""
    part = '--x\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'.format
    head = "".join(f"{part(name, '')}{value}\r\n" for name, value in fields.items())
    return (head + part("file", '; filename="a"')).encode() + data + b"\r\n--x--\r\n"


class Server:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path

    @property
    def log(self):
        with open(self._log_path) as log:
            return log.read()

    def wait_until_ready(self, key="none"):
        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r'Ready on ([^\s"]+)', self.log)

        self.url = wait_for(announced)[1]
        self.http = httpx.Client(
            base_url=self.url, timeout=240, headers={"Authorization": f"Bearer {key}"}
        )
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)
        return self

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        with suppress(psutil.Error):
            return [child for child in children if "asr_server.worker" in child.cmdline()]
        return []

    def metric(self, name, **labels):
        return metric(self.http.get("/metrics").text, name, **labels)

    def spooled_uploads(self):
        """They have no names, so they show only among the descriptors."""
        targets = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(OSError):
                targets.append(str(link.readlink()))
        return [target for target in targets if target.endswith("(deleted)")]

    def connect(self):
        address = httpx.URL(self.url)
        return socket.create_connection((address.host, address.port), timeout=60)

    def websocket(self, **options):
        return connect(self.url.replace("http", "ws") + "/v1/realtime", **options)

    def raw(self, length, *headers):
        """A connection that has sent a request's head, and none of its body."""
        connection = self.connect()
        head = ["POST /v1/audio/transcriptions HTTP/1.1", "Host: test", f"Content-Length: {length}"]
        head += ["Content-Type: multipart/form-data; boundary=x", *headers, "", ""]
        connection.sendall("\r\n".join(head).encode())
        return connection

    def transcribe(self, data, model="whisper-1", **options):
        return self.client.audio.transcriptions.create(file=data, model=model, **options)

    def timed(self, data, **options):
        asked = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
        return self.transcribe(data, **asked, **options)

    def submit(self, data, headers=None, **fields):
        response = self.post(data, "jobs", headers, **fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, id):
        return self.http.get(f"/v1/audio/jobs/{id}").json()

    def ended(self, id):
        return wait_for(lambda: (job := self.job(id)).get("finished_at") and job)

    def content(self, id, **query):
        return self.http.get(f"/v1/audio/jobs/{id}/content", params=query)

    def post(self, data, route="transcriptions", headers=None, **fields):
        files = {"file": ("upload", data)}
        return self.http.post(f"/v1/audio/{route}", files=files, data=fields, headers=headers)


@contextmanager
def started(*arguments, variables=None, port=0, command=COMMAND):
    with tempfile.NamedTemporaryFile() as log, tempfile.TemporaryDirectory() as data_dir:
        command = [*command, "serve", "--port", str(port), *map(str, arguments)]
        environment = os.environ | {"ASR_DATA_DIR": data_dir} | (variables or {})
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        server = Server(process, log.name)
        server.data_dir = Path(environment["ASR_DATA_DIR"])
        try:
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(40)
            process.kill()
            server.last_log = server.log


def started_stand_in(*arguments, model=stand_in.FOLDER, **options):
    return started("--model", model, *arguments, command=STAND_IN_COMMAND, **options)
