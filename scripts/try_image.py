"""Build an image, start its own entry point as its own user, and transcribe a clip with it.
Then restart it in the middle of a job, which must go on.

It uses Docker where an engine runs. Otherwise it uses buildah, as root, on a base from debootstrap,
which needs no registry. The one argument is the target: cpu (the default), cuda or light.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from asr_server.system import gpu
from tests.support.media import wav
from tests.support.server import MODEL, wait_for
from tests.support.speech import SENTENCES, errors, say, talk

TARGET = sys.argv[1] if len(sys.argv) > 1 else "cpu"
IMAGE = f"asr-server:{TARGET}"
CERTIFICATES = os.environ.get("SSL_CERT_FILE")  # lent to the build and the run, never copied in
BUILD = ["--file", "docker/Dockerfile", "--tag", IMAGE, f"--build-arg=TARGET={TARGET}"]
BUILD += ["--secret", f"id=certificates,src={CERTIFICATES}"] if CERTIFICATES else []
LEFTOVERS = (
    f"for name in uv pip c++ {'cc' * (TARGET != 'cuda')}; do command -v $name; done; "
    "find /var/cache/apt /var/lib/apt/lists /usr/local/share/ca-certificates /run/secrets "
    "-type f ! -name lock 2>/dev/null; true"
)
PLUGIN = "import asr_server.models.tokens.engine.vllm_engine; from asr_server.system import gpu; "
PLUGIN += "assert not gpu.toolchain_problems()"
REFUSAL = (
    "ASR_ENGINE=vllm ASR_DEVICE=auto ASR_HOST=127.0.0.1 ASR_PORT=0 asr-server serve 2>&1; true"
)


def output(*command) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def passed_in(variables: dict[str, str]) -> list[str]:
    hub = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
    variables = variables | hub | ({"SSL_CERT_FILE": "/tmp/bundle"} if CERTIFICATES else {})
    flags = [f"--env={name}={value}" for name, value in variables.items()]
    return flags + ([f"--volume={CERTIFICATES}:/tmp/bundle:ro"] if CERTIFICATES else [])


class Docker:
    def __init__(self, cleanup: ExitStack, port: int, variables: dict[str, str]) -> None:
        subprocess.run(["docker", "build", *BUILD, "."], check=True)
        [image] = json.loads(output("docker", "image", "inspect", IMAGE))
        self.bytes, self.health_check = image["Size"], image["Config"]["Healthcheck"]["Test"][1:]
        flags = [f"--publish=127.0.0.1:{port}:8000", *passed_in(variables)]
        flags += ["--gpus=all"] if TARGET == "cuda" and "ASR_DEVICE" not in variables else []
        self._id = output("docker", "create", *flags, IMAGE)
        cleanup.callback(output, "docker", "rm", "--force", "--volumes", self._id)
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(["docker", "start", "--attach", self._id])

    def inside(self, *command: str) -> str:
        return output("docker", "exec", self._id, *command)

    def terminate(self) -> None:
        output("docker", "kill", "--signal", "TERM", self._id)


class Buildah:
    def __init__(self, cleanup: ExitStack, port: int, variables: dict[str, str]) -> None:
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
        variables = variables | {"ASR_HOST": "127.0.0.1", "ASR_PORT": str(port)}
        self._run = [*buildah, "run", *passed_in(variables), container, "--"]
        self._command = [*config["Entrypoint"], *config["Cmd"]]
        self.start()
        cleanup.callback(self.terminate)

    def start(self) -> None:
        self.process = subprocess.Popen([*self._run, *self._command])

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
    variables = {} if TARGET == "light" else {"ASR_MODEL": MODEL}
    lacks_gpu = TARGET == "cuda" and (kind is Buildah or bool(gpu.survey().problems()))
    if lacks_gpu:
        variables |= {"ASR_ENGINE": "transformers", "ASR_DEVICE": "cpu"}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        ExitStack() as cleanup,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http,
    ):
        container = kind(cleanup, port, variables)

        def ready() -> bool:
            assert container.process.poll() is None, "The container ended."
            with suppress(httpx.TransportError):
                return http.get("/health").is_success
            return False

        wait_for(ready, 900)
        container.inside(*container.health_check)
        user, leftovers = container.inside("id", "-u"), container.inside("sh", "-c", LEFTOVERS)
        if lacks_gpu:
            container.inside("python", "-c", PLUGIN)
            refusal = container.inside("sh", "-c", REFUSAL).splitlines()[-1]
            print(f"With no GPU, the clip goes to the transformers engine. vLLM gives: {refusal}")
            assert "No usable NVIDIA GPU" in refusal
        clip = {"file": wav(say(SENTENCES[0]))}
        text = http.post("/v1/audio/transcriptions", files=clip).json()["text"]
        assert http.get("/").is_success, "The page is missing."
        long = {"file": wav(talk(SENTENCES * 8))}
        job = "/v1/audio/jobs/" + http.post("/v1/audio/jobs", files=long).json()["id"]
        reached = wait_for(lambda: http.get(job).json()["progress"])
        container.terminate()
        container.process.wait(60)
        container.start()
        wait_for(ready, 900)
        wait_for(lambda: http.get(job).json()["finished_at"])
        wrong = errors(SENTENCES * 8, http.get(f"{job}/content").json()["text"])
        print(f"A job was {reached:.0%} done at a restart, and ended with {wrong} word errors.")
        assert reached < 1 and wrong < 40
        container.terminate()
        status = container.process.wait(60)
        print(f"{container.bytes / 1e9:.1f} GB, user {user}, exit status {status}: {text}")
        assert user != "0" and not status and not errors(SENTENCES[0], text)
        assert not leftovers, f"The image holds {leftovers}"


if __name__ == "__main__":
    main()
