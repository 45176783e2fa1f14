"""Start a server on loopback, watch its memory, and end it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.pool.process import environment
from asr_server.settings import Settings
from asr_server.system import build, machine
from tests.support.server import metric

START_SECONDS = 900


@dataclass
class Server:
    url: str
    process: psutil.Process
    ready_seconds: float = 0
    peak_mb: float = 0
    front_peak_mb: float = 0  # of the first process alone

    def metric(self, name: str, **labels: str) -> float:
        return metric(httpx.get(f"{self.url}/metrics").text, name, **labels)

    def memory_mb(self) -> float:
        """Resident memory of the process and its children."""
        total = 0
        with suppress(psutil.Error):
            self.front_peak_mb = max(self.front_peak_mb, self.process.memory_info().rss / 2**20)
            for process in [self.process, *self.process.children(recursive=True)]:
                total += process.memory_info().rss
        self.peak_mb = max(self.peak_mb, total / 2**20)
        return total / 2**20


@contextmanager
def running(command: list[str], variables: dict[str, str] | None = None) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as data_dir:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env=os.environ | {"ASR_DATA_DIR": data_dir} | (variables or {}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        server = Server(f"http://127.0.0.1:{port}", psutil.Process(process.pid))
        try:
            with httpx.Client() as http:
                while not _healthy(http, server.url):
                    if process.poll() is not None or time.perf_counter() > started + START_SECONDS:
                        log.seek(0)
                        raise SystemExit(f"{command} did not start:\n{log.read().decode()[-3000:]}")
                    time.sleep(0.2)
            server.ready_seconds = time.perf_counter() - started
            threading.Thread(target=_watch, args=(server, process), daemon=True).start()
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def restart_as_a_worker() -> None:
    """Run this command again with a worker's environment, which is read when a process starts."""
    if "GLIBC_TUNABLES" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, environment(Settings()))


def ours(model: str, variables: dict[str, str] | None = None):
    return running([sys.executable, "-m", "asr_server", "serve", "--model", model], variables)


def stock_vllm(peers: Path, model: str, *extra: str):
    """With every core, the CPU's best number format, and its upload limits lifted."""
    command = [str(peers / "bin/python"), "-m", "vllm.entrypoints.openai.api_server"]
    command += ["--model", str(find_checkpoint(model).folder), "--served-model-name", model]
    command += ["--max-num-seqs", "32", "--max-num-batched-tokens", "16384", *extra]
    command += ["--mm-processor-cache-gb", "0"]  # no server may answer from a cache
    if not build.can_use_gpu("vllm"):
        command += ["--dtype", "bfloat16" if machine.cpu_has_bfloat16() else "float32"]
    variables = {
        "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, sorted(os.sched_getaffinity(0)))),
        "VLLM_CPU_KVCACHE_SPACE": "4",
        "VLLM_MAX_AUDIO_CLIP_FILESIZE_MB": "2000",
        "VLLM_MAX_AUDIO_DECODE_DURATION_S": "36000",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return running(command, variables)


def for_faster_whisper(peers: Path, model: str) -> Path:
    converted = peers / "models" / Path(model).name
    if not converted.exists():
        source = find_checkpoint(model).folder
        convert = [
            peers / "bin/ct2-transformers-converter",
            "--model",
            source,
            "--quantization",
            "int8",
        ]
        copied = ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
        subprocess.run(
            [*convert, "--output_dir", converted, *copied], check=True, capture_output=True
        )
    return converted


def faster_whisper(peers: Path, model: str, workers: int):
    """`workers` share the cores: one for each suits clips, and one in all suits a long file."""
    converted = for_faster_whisper(peers, model)
    script = Path(__file__).with_name("faster_whisper_server.py")
    threads = machine.usable_cores() // workers
    arguments = [
        peers / "bin/python",
        script,
        converted,
        "--workers",
        workers,
        "--threads",
        threads,
    ]
    return running(list(map(str, arguments)))


def cpu_name() -> str:
    kind = "with bfloat16" if machine.cpu_has_bfloat16() else "no bfloat16"
    return f"{machine.cpu_name()}, {machine.usable_cores()} cores, {kind}"


def _healthy(http: httpx.Client, url: str) -> bool:
    with suppress(httpx.TransportError):
        return http.get(f"{url}/health").status_code == 200
    return False


def _watch(server: Server, process: subprocess.Popen) -> None:
    while process.poll() is None:
        server.memory_mb()
        time.sleep(0.5)
