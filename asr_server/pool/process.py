"""Start one worker process, talk to it, and make sure that it ends."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
from collections import deque
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from asr_server.errors import AsrError, ModelLoadError
from asr_server.messages import HEADER, Load, Ready, packed
from asr_server.settings import Settings
from asr_server.system import portable
from asr_server.system.gpu import Card
from asr_server.system.machine import usable_cores

LONGEST_START_SECONDS = 900  # a first start on a GPU compiles kernels
KILLED = -9  # the status after SIGKILL, which Windows has no name for

log = logging.getLogger(__name__)


def turns_folder(settings: Settings) -> Path | None:
    """Where workers take turns on the CPU. None if there is one, or if there are cores for two."""
    is_alone = not settings.is_auto and len(settings.named_models()) == 1
    has_room = 2 * (settings.threads or usable_cores()) <= usable_cores()
    return None if is_alone or has_room else Path(_scratch().name)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="asr-server-")


def environment(settings: Settings, card: Card | None = None) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k != "VLLM_CPU_KVCACHE_SPACE"}
    if card:
        inherited["CUDA_VISIBLE_DEVICES"] = card.uuid  # CUDA numbers cards in another order
    # Waking a thread that sleeps between kernels can cost a virtual machine a third of its speed.
    inherited.setdefault("GOMP_SPINCOUNT", "300000")
    # oneDNN and torch each keep 1,024 kernels, one for each shape of input, which can take 400 MB.
    inherited.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
    inherited.setdefault("LRU_CACHE_CAPACITY", "256")
    threads = str(settings.threads or usable_cores())
    return inherited | {
        "OMP_NUM_THREADS": threads,
        "MKL_NUM_THREADS": threads,
        "OPENBLAS_NUM_THREADS": "1",
        # Have glibc keep freed tensors' memory, in huge pages, and not fault it in anew each time.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432"
        ":glibc.malloc.trim_threshold=268435456",
        "TOKENIZERS_PARALLELISM": "false",
        "HF_HUB_OFFLINE": "1",  # the front has fetched everything
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # embeddings cross no process border
        "VLLM_USE_FLASHINFER_SAMPLER": "0",  # it compiles with nvcc at start, which few have
        # Splitting depends on the batch, and rounding would then carry that into a window's text.
        "VLLM_CPU_ATTN_SPLIT_KV": "0",
        # vLLM is to report to no one, and listen on loopback only.
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }


class WorkerProcess:
    def __init__(self, load: Load) -> None:
        self._load = load
        self._process: asyncio.subprocess.Process | None = None
        self._last_lines: deque[str] = deque(maxlen=30)

    async def start(self) -> Ready:
        """Start the process, and wait until it has warmed up. Always follow with `kill`."""
        try:
            await self._spawn()
            self.send(self._load)
            async with asyncio.timeout(LONGEST_START_SECONDS):
                while isinstance(answer := await self.receive(), logging.LogRecord):
                    pass
        except TimeoutError:
            answer = ModelLoadError(f"The engine did not start in {LONGEST_START_SECONDS} s.")
        except OSError as error:
            answer = ModelLoadError(f"The model's process cannot be started: {error.strerror}.")
        if isinstance(answer, Ready):
            return answer
        if isinstance(answer, AsrError):
            raise ModelLoadError(str(answer))
        raise ModelLoadError(
            f"The engine did not start: {await self.kill()}. Run again with --verbose for its log."
        )

    async def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._reader, self._writer = await asyncio.open_connection(sock=ours)
            self._process = await portable.spawn(
                # -P: a numpy.py in the working folder is not ours to import
                [sys.executable, "-P", "-m", "asr_server.worker"],
                theirs,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env=environment(self._load.settings, self._load.card),
            )
        assert self._process.stdout
        self._draining = asyncio.create_task(self._drain(self._process.stdout))

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(packed(message))

    async def receive(self) -> Any:
        """The next message, or None once the process has gone. A log line is logged too."""
        try:
            header = await self._reader.readexactly(HEADER.size)
            message = pickle.loads(await self._reader.readexactly(*HEADER.unpack(header)))
        except (asyncio.IncompleteReadError, OSError):
            return None
        if isinstance(message, logging.LogRecord):
            logger = logging.getLogger(message.name)
            if logger.isEnabledFor(message.levelno):
                logger.handle(message)
        return message

    async def kill(self) -> str:
        """End the process and its children, and say how it ended. It holds nothing to save."""
        process, self._process = self._process, None
        if process is None:
            return "it was not running"
        self._writer.transport.abort()
        portable.kill_group(process)
        status = await process.wait()
        await self._draining
        if status == -signal.SIGILL:
            return "this CPU lacks instructions that it needs (try --engine transformers)"
        if status == KILLED:
            return "it was killed, perhaps for want of memory (try a smaller model or batch_size)"
        if status < 0 or not self._last_lines:
            return f"it ended with status {status}"
        errors = [line for line in self._last_lines if "Error" in line.partition(":")[0]]
        return (errors or self._last_lines)[-1][:400].rstrip(".")

    async def _drain(self, output: asyncio.StreamReader) -> None:
        while chunk := await output.read(65_536):
            for line in filter(str.strip, chunk.decode(errors="replace").splitlines()):
                self._last_lines.append(line)
                log.debug("engine: %s", line)
