"""Build the CPU image, start its own entry point as its own user, and transcribe a clip with it.

With Docker where an engine runs. Otherwise as root with buildah, on a base from debootstrap, which
needs no registry.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.media import wav
from tests.support.server import MODEL, wait_for
from tests.support.speech import SENTENCES, errors, say

IMAGE = "asr-server:cpu"
CERTIFICATES = os.environ.get("SSL_CERT_FILE")  # lent to the build and the run, never copied in
BUILD = ["--file", "docker/Dockerfile", "--tag", IMAGE]
BUILD += ["--secret", f"id=certificates,src={CERTIFICATES}"] if CERTIFICATES else []
LEFTOVERS = (
    "command -v cc gcc c++ uv pip; "
    "find /var/cache/apt /var/lib/apt/lists /usr/local/share/ca-certificates /run/secrets "
    "-type f ! -name lock 2>/dev/null; true"
)


def output(*command) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def passed_in(variables: dict[str, str]) -> list[str]:
    hub = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
    variables = variables | hub | ({"SSL_CERT_FILE": "/tmp/bundle"} if CERTIFICATES else {})
    flags = [f"--env={name}={value}" for name, value in variables.items()]
    return flags + ([f"--volume={CERTIFICATES}:/tmp/bundle:ro"] if CERTIFICATES else [])


class Docker:
    def __init__(self, cleanup: ExitStack, port: int) -> None:
        subprocess.run(["docker", "build", *BUILD, "."], check=True)
        [image] = json.loads(output("docker", "image", "inspect", IMAGE))
        self.bytes, self.health_check = image["Size"], image["Config"]["Healthcheck"]["Test"][1:]
        flags = [f"--publish=127.0.0.1:{port}:8000", *passed_in({"ASR_MODEL": MODEL})]
        self._id = output("docker", "create", *flags, IMAGE)
        cleanup.callback(output, "docker", "rm", "--force", "--volumes", self._id)
        self.process = subprocess.Popen(["docker", "start", "--attach", self._id])

    def inside(self, *command: str) -> str:
        return output("docker", "exec", self._id, *command)

    def terminate(self) -> None:
        output("docker", "kill", "--signal", "TERM", self._id)


class Buildah:
    def __init__(self, cleanup: ExitStack, port: int) -> None:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        buildah = [
            "buildah",
            "--storage-driver=vfs",
            f"--root={scratch}/a",
            f"--runroot={scratch}/b",
        ]
        os.environ |= {"BUILDAH_ISOLATION": "chroot", "BUILDAH_FORMAT": "docker"}
        output("debootstrap", "--variant=minbase", "bookworm", scratch / "debian")
        for cache in ("var/cache/apt", "var/lib/apt/lists", "dev"):
            shutil.rmtree(scratch / "debian" / cache)
        base = output(*buildah, "from", "scratch")
        output(*buildah, "add", base, scratch / "debian", "/")
        output(*buildah, "config", "--env", "PATH=/usr/sbin:/usr/bin", base)
        output(*buildah, "commit", "--quiet", "--rm", base, "localhost/base")
        subprocess.run(
            [*buildah, "bud", "--build-arg=BASE=localhost/base", *BUILD, "."], check=True
        )

        config = json.loads(output(*buildah, "inspect", "--type=image", IMAGE))["Docker"]["config"]
        container = output(*buildah, "from", "--pull-never", IMAGE)
        self.bytes = int(output("du", "-sb", output(*buildah, "mount", container)).split()[0])
        self.health_check = config["Healthcheck"]["Test"][1:]
        # A chroot shares this machine's network, so it must be told to stay on loopback.
        variables = {"ASR_MODEL": MODEL, "ASR_HOST": "127.0.0.1", "ASR_PORT": str(port)}
        self._run = [*buildah, "run", *passed_in(variables), container, "--"]
        self.process = subprocess.Popen([*self._run, *config["Entrypoint"], *config["Cmd"]])
        cleanup.callback(self.terminate)

    def inside(self, *command: str) -> str:
        return output(*self._run, *command)

    def terminate(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                if child.name() == "asr-server":
                    child.terminate()
        self.process.wait(60)


def has_docker() -> bool:
    client = shutil.which("docker")
    return bool(client) and not subprocess.run([client, "info"], capture_output=True).returncode


def main() -> None:
    kind = Docker if has_docker() else Buildah
    if kind is Buildah and not all(map(shutil.which, ["buildah", "debootstrap"])):
        raise SystemExit("This needs a Docker engine, or else buildah, debootstrap and root.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        ExitStack() as cleanup,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http,
    ):
        container = kind(cleanup, port)

        def ready() -> bool:
            assert container.process.poll() is None, "The container ended."
            with suppress(httpx.TransportError):
                return http.get("/health").is_success
            return False

        wait_for(ready, 900)
        container.inside(*container.health_check)
        user, leftovers = container.inside("id", "-u"), container.inside("sh", "-c", LEFTOVERS)
        clip = {"file": wav(say(SENTENCES[0]))}
        text = http.post("/v1/audio/transcriptions", files=clip).json()["text"]
        assert http.get("/").is_success, "The page is missing."
        container.terminate()
        status = container.process.wait(60)
        print(f"{container.bytes / 1e9:.1f} GB, user {user}, exit status {status}: {text}")
        assert user != "0" and not status and not errors(SENTENCES[0], text)
        assert not leftovers, f"The image holds {leftovers}"


if __name__ == "__main__":
    main()
