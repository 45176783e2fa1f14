"""Send clips to a server from a fixed number of clients."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np

from benchmarks.corpus import Clip


@dataclass(frozen=True)
class Measured:
    answers: list[dict[str, Any]]
    latencies: list[float]
    wall_seconds: float
    speed: float  # seconds of audio a second

    @property
    def texts(self) -> list[str]:
        return [answer["text"] for answer in self.answers]

    def latency(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile))


def measure(url: str, clips: list[Clip], clients: int, fields=lambda clip: {}) -> Measured:
    async def send(http: httpx.AsyncClient, turn: asyncio.Semaphore, clip: Clip):
        async with turn:
            sent = time.perf_counter()
            with clip.path.open("rb") as file:
                form = {"data": fields(clip), "files": {"file": (clip.path.name, file)}}
                response = await http.post("/v1/audio/transcriptions", **form)
            if response.is_error:
                raise SystemExit(f"{clip.path}: {response.status_code} {response.text}")
            return response.json(), time.perf_counter() - sent

    async def send_all() -> Measured:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        async with httpx.AsyncClient(base_url=url, timeout=3600, limits=limits) as http:
            turn = asyncio.Semaphore(clients)
            started = time.perf_counter()
            results = await asyncio.gather(*(send(http, turn, clip) for clip in clips))
            wall = time.perf_counter() - started
        answers, latencies = map(list, zip(*results, strict=True))
        return Measured(answers, latencies, wall, sum(clip.seconds for clip in clips) / wall)

    return asyncio.run(send_all())
