"""The nginx block in docs/deployment.md, as it is written there, in a real nginx."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest

from tests.support import live
from tests.support.media import wav
from tests.support.server import wait_for
from tests.support.speech import SENTENCES, join, say, silence

ROOT = Path(__file__).parents[2]
NGINX = shutil.which("nginx", path=f"{ROOT}/.venv-tools/bin:{os.environ['PATH']}")
CALLER = "127.0.0.7"  # on loopback, and not a trusted proxy

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@pytest.fixture(scope="module")
def proxy(stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    [block] = re.findall(r"(?s)```nginx(.*?)```", (ROOT / "docs/deployment.md").read_text())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {} http { access_log off;"
        + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        + f"server {{ listen 127.0.0.1:{port};"
        + block.replace("http://127.0.0.1:8000", stand_in.url)
        + "} }"
    )
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(lambda: (folder / "pid").exists() or process.poll() is not None)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def caller(url):
    return httpx.Client(base_url=url, transport=httpx.HTTPTransport(local_address=CALLER))


@pytest.mark.parametrize("way", ["proxied", "direct"])
def test_a_caller_cannot_forge_its_address(stand_in, proxy, way):
    forged = {"X-Forwarded-For": "192.0.2.66", "x-request-id": f"forged-{way}"}
    with caller(proxy if way == "proxied" else stand_in.url) as http:
        assert http.get("/v1/models", headers=forged).status_code == 200
    assert wait_for(lambda: re.search(f"forged-{way} client=(\\S+)", stand_in.log))[1] == CALLER


def test_the_page_can_stream_a_large_upload_under_a_public_name(stand_in, proxy):
    page = {"Host": "asr.example", "Origin": "https://asr.example"}
    form = {"files": {"file": wav(join(say(SENTENCES[0]), silence(60)))}, "data": {"stream": "1"}}
    with caller(proxy) as http:
        answer = http.post("/v1/audio/transcriptions", headers=page, timeout=240, **form)
        foreign = http.get("/v1/models", headers=page | {"Origin": "https://evil.example"})
    done = json.loads(answer.text.rpartition("data: ")[2])
    assert done["text"] == stand_in.transcribe(form["files"]["file"]).text != ""
    assert foreign.status_code == 403


def test_a_live_session_passes(proxy):
    client = openai.OpenAI(base_url=f"{proxy}/v1", api_key="none")
    with live.connected(SimpleNamespace(client=client), turn_detection=None) as connection:
        last = live.manual_turn(connection, say(SENTENCES[0]))[-1]
    assert last.type.endswith(".completed") and last.transcript
