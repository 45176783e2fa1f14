"""The Hub's failures, from a mock on loopback that answers as huggingface_hub expects."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.checkpoints.hub import cached
from tests.support.server import MODEL, run

COMMIT, LATER_COMMIT = "1" * 40, "2" * 40
CONFIG = b'{"model_type": "whisper"}'
FAILURES = {
    "gated": (403, "GatedRepo"),
    "absent": (404, "RepoNotFound"),
    "old": (404, "RevisionNotFound"),
    "busy": (503, ""),
}


class Hub(BaseHTTPRequestHandler):
    """The name of the model says how to fail."""

    def do_GET(self):
        self.server.asked.append(self.path)
        name = self.path.partition("/test/")[2].partition("/")[0].partition("?")[0]
        if name == "silent" or self.path == "/api/models/test/tiring/revision/main":
            self.server.closing.wait(120)
        elif name in FAILURES:
            self.answer(FAILURES[name][0], b"{}", {"X-Error-Code": FAILURES[name][1]})
        elif self.path.endswith(f"/cut/resolve/{LATER_COMMIT}/model.safetensors"):
            self.answer(403, b"{}")
        elif "/resolve/" in self.path:
            commit = self.path.partition("/resolve/")[2][:40]
            etag = hashlib.sha1(self.path.encode()).hexdigest()
            self.answer(200, CONFIG, {"X-Repo-Commit": commit, "ETag": etag})
        else:
            weights = 10**18 if name == "huge" else len(CONFIG)
            files = {"config.json": len(CONFIG), "model.safetensors": weights, "model.onnx": 1}
            listed = [
                {"type": "file", "rfilename": file, "path": file, "size": size, "oid": "0" * 40}
                for file, size in files.items()
            ]
            commit = COMMIT if COMMIT in self.path else self.server.head
            info = {"id": name, "sha": commit, "siblings": listed}
            self.answer(200, json.dumps(listed if "/tree/" in self.path else info).encode())

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.closing, server.head = [], threading.Event(), COMMIT
        server.variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DOWNLOAD_TIMEOUT": "1",
            "HF_HUB_ETAG_TIMEOUT": "1",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "variables", "message"),
    [
        ("test/gated", {}, "is gated. Ask for access"),
        ("test/absent", {}, "was not found"),
        ("test/old@v9", {}, "has no revision 'v9'"),
        ("test/busy", {}, "status 503 for test/busy. Try again later"),
        ("test/huge", {}, "is too full"),
        ("test/huge", {"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE is set"),
        ("test/silent", {}, "cannot be reached"),
        ("test/tiring", {}, "cannot be reached"),
    ],
)
def test_each_failure_has_its_own_message(hub, model, variables, message):
    result = run("download", model, variables=hub.variables | variables)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert message in result.stderr.splitlines()[-1]


def test_a_disk_that_fills_up_during_the_download(monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    files = [{"rfilename": "config.json"}, {"rfilename": "model.safetensors"}]
    info = huggingface_hub.ModelInfo(id="test/a", sha=COMMIT, siblings=files)
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    with pytest.raises(ModelLoadError, match=r"too full.*set HF_HOME"):
        find_checkpoint("test/a")


@pytest.mark.parametrize("fetched_by", ["release 0.2.0", "another program"])
def test_a_model_on_disk_is_used_without_asking_the_hub(hub, checkpoint, tmp_path, fetched_by):
    repository = checkpoint.folder.parents[1]
    unlisted = shutil.ignore_patterns("trees", "asr-server-files-v1.json")
    copy = shutil.copytree(repository, tmp_path / "hub" / repository.name, True, unlisted)
    if fetched_by == "release 0.2.0":  # of a model that has no generation_config.json
        (copy / "snapshots" / checkpoint.revision / "asr-server-files-v1.json").write_text("{}")
        (copy / "snapshots" / checkpoint.revision / "generation_config.json").unlink()
    result = run("download", MODEL, variables=hub.variables)
    assert result.returncode == 0 and checkpoint.revision in result.stdout, result.stderr
    assert hub.asked == []


def called(hub, call):
    """Run a call of the hub module against the mock. The client reads its variables on import."""
    program = f"from asr_server.models.checkpoints import hub; print(hub.{call}.name)"
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | hub.variables, capture_output=True, text=True)


@pytest.mark.parametrize("revision", [None, "refs/pr/7", COMMIT])
def test_a_download_is_found_again_with_no_network(hub, revision):
    assert called(hub, f"fetch('test/small', {revision!r}, False)").stdout.strip() == COMMIT
    assert not any("onnx" in path for path in hub.asked)
    hub.asked.clear()
    assert called(hub, f"cached('test/small', {revision!r})").stdout.strip() == COMMIT
    assert hub.asked == []


@pytest.mark.parametrize(("name", "kept"), [("small", LATER_COMMIT), ("cut", COMMIT)])
def test_only_a_whole_update_replaces_the_older_copy(hub, name, kept):
    called(hub, f"fetch('test/{name}', None, False)")
    hub.head = LATER_COMMIT
    called(hub, f"fetch('test/{name}', None, True)")
    assert called(hub, f"cached('test/{name}', None)").stdout.strip() == kept


def test_an_earlier_download_that_has_lost_a_file_is_not_taken_for_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    folder = tmp_path / "models--test--small" / "snapshots" / COMMIT
    folder.mkdir(parents=True)
    files = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
    for file in files:
        (folder / file).write_text("{}")
    (folder / "asr-server-files-v1.json").write_text(json.dumps(dict.fromkeys(files, 2)))
    assert cached("test/small", COMMIT) == folder
    (folder / "generation_config.json").unlink()
    assert cached("test/small", COMMIT) is None
