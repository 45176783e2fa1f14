"""What our own code costs beside a fast device. The device is simulated, so no GPU is needed."""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import av
import httpx
import numpy as np

from asr_server.models.tokens.batcher import Batcher
from asr_server.models.tokens.prompts import Prompt
from asr_server.options import Options, Priority
from asr_server.sampling import resolve
from asr_server.transcript import SAMPLE_RATE
from asr_server.worker.scheduler import Scheduler
from benchmarks import servers, simulated
from benchmarks.corpus import arguments, read_clips, samples_of
from benchmarks.simulated import device


def as_mp3(samples: np.ndarray, copies: int, path: Path) -> Path:
    """In stereo at 44.1 kHz and 128 kbit/s, as most are. Bare frames can be joined."""
    with av.open(path, "w", options={"write_xing": "0", "id3v2_version": "0"}) as file:
        stream = file.add_stream("mp3", rate=44_100, layout="stereo", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(samples[None].copy(), "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    path.write_bytes(path.read_bytes() * copies)
    return path


def as_request(http: httpx.Client, data: bytes) -> None:
    http.post("/v1/audio/transcriptions", files={"file": data}).raise_for_status()


def as_bazarr(http: httpx.Client, data: bytes) -> None:
    http.post("/asr", files={"audio_file": data}).raise_for_status()


def as_job(http: httpx.Client, data: bytes) -> None:
    job = "/v1/audio/jobs/" + http.post("/v1/audio/jobs", files={"file": data}).json()["id"]
    while not http.get(job).json()["finished_at"]:
        time.sleep(0.1)
    http.get(f"{job}/content").raise_for_status()


def summary(counts: Counter) -> str:
    steps, batches = counts["steps"], counts["alignment_batches"]
    return (
        f"{counts['admitting'] / steps:.0%} of steps admit a prompt, the encoder's mean batch is "
        f"{counts['encodings'] / counts['batches']:.1f}, and {counts['filled'] / steps:.0f} slots "
        "are filled"
    ) + (f", {counts['alignments'] / batches:.1f} windows are aligned at once" if batches else "")


async def bulk_load(slots: int, steps: int = 2000) -> str:
    """The scheduler alone, with twice as many windows as slots, on a device that takes no time."""
    counts, scheduler, random = Counter(), Scheduler(), np.random.default_rng(0)
    model, engine = device.Model(0, counts), device.Device(0, slots, counts)
    model._encoded = lambda rows: rows
    batcher, rows = Batcher(model, engine, scheduler), device.torch.zeros(140, 1)

    greedy = resolve(Options(), embeddings_in_prompt=False, audio_seconds=30, room=200)

    async def window(rank):
        audio = await batcher.encode(rows[: random.integers(60, 140)], True, rank)
        await batcher.decode(Prompt((0,), audio), greedy, rank)

    async def lane():
        while True:
            rank = scheduler.clock.rank(Priority.NORMAL, 30, backlog=30 * slots)
            await scheduler.callers.gather([window(rank)])

    tasks = [scheduler.callers.spawn(lane()) for _ in range(2 * slots)]
    tasks.append(asyncio.create_task(scheduler.run()))
    started = time.thread_time()
    while counts["steps"] < steps and not tasks[-1].done():
        await asyncio.sleep(0.05)
    cost = (time.thread_time() - started) / counts["steps"]
    for task in tasks:
        task.cancel()
    return f"{slots} slots: {1000 * cost:.2f} ms a step; {summary(counts)}"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--copies", type=int, default=12, help="of five minutes of speech")
    parser.add_argument("--encoding-ms", type=float, default=4)
    parser.add_argument("--step-ms", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(servers.cpu_name())
    for slots in (64, 256):
        print(asyncio.run(bulk_load(slots)), flush=True)
    talk = max(read_clips(given.speech), key=lambda clip: clip.seconds)
    samples = samples_of(talk)[: 300 * SAMPLE_RATE]
    seconds, ways = given.copies * len(samples) / SAMPLE_RATE, (as_request, as_job, as_bazarr)
    with tempfile.TemporaryDirectory() as name:
        folder = simulated.checkpoint(Path(name), given.encoding_ms, given.step_ms, 256)
        data = as_mp3(samples, given.copies, folder / "long.mp3").read_bytes()
        command = [sys.executable, "-m", simulated.__name__, "serve", "--model", name]
        with (
            servers.running(command, {"PYTHONPATH": str(Path(__file__).parents[1])}) as server,
            httpx.Client(base_url=server.url, timeout=3600) as http,
        ):
            speeds = {way: [] for way in ways}
            for way in ways * given.rounds:
                started = time.perf_counter()
                way(http, data)
                speeds[way].append(round(seconds / (time.perf_counter() - started)))
            for way in ways:
                print(f"{way.__name__}: {np.median(speeds[way]):.0f} times real time {speeds[way]}")
            counts = Counter(json.loads((folder / simulated.COUNTS).read_text()))
            print(f"Over those, {summary(counts)}. {counts['encodings']} encodings.")


if __name__ == "__main__":
    main()
