"""What a stored transcript of one hour and of ten costs to read and to correct, and who waits."""

import threading
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median

import httpx
import psutil

from asr_server.transcripts.formats import stored
from tests.support.jobs import JOBS, spoken
from tests.support.media import wav
from tests.support.server import MODEL, Server, started
from tests.support.speech import SENTENCES, say

SEGMENTS_PER_HOUR = 800


def front_mb(server: Server) -> float:
    """Of the front process and its helpers, without the model."""
    front, total = psutil.Process(server.process.pid), 0
    for process in {front, *front.children()} - set(server.workers()):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


@contextmanager
def watched(server: Server, name: str) -> Iterator[None]:
    """Print how long the block took, the slowest /health meanwhile, and the memory it added."""
    done, waits, sizes = threading.Event(), [], [front_mb(server)]

    def watch() -> None:
        with httpx.Client(base_url=server.url, timeout=240) as http:
            while not done.wait(0.02):
                waits.append(http.get("/health").elapsed.total_seconds())
                sizes.append(front_mb(server))

    (thread := threading.Thread(target=watch)).start()
    began = time.perf_counter()
    yield
    took = time.perf_counter() - began
    done.set()
    thread.join()
    worst, added = 1000 * max(waits, default=0), max(sizes) - sizes[0]
    print(f"  {name}: {took:.2f} s, /health {worst:.0f} ms at worst, {added:+.0f} MB at the peak")


def measure(server: Server, hours: int) -> None:
    id = server.ended(server.submit(wav(say(SENTENCES[0]))))["id"]
    sentences = SENTENCES * (hours * SEGMENTS_PER_HOUR // len(SENTENCES))
    [file] = server.data_dir.glob(f"jobs/{id}/transcript-*")
    file.write_bytes(stored.written(spoken(sentences, "AB")))
    revisions = iter(range(1000))

    def save(numbers: range) -> float:
        segments = [{"id": n, "text": f"Well, {sentences[n]}"} for n in numbers]
        edit = {"revision": next(revisions), "segments": segments}
        answer = server.http.patch(f"{JOBS}/{id}/content", json=edit).raise_for_status()
        return answer.elapsed.total_seconds()

    def saves(start: int) -> str:
        return f"{1000 * median(save(range(n, n + 1)) for n in range(start, start + 9)):.0f} ms"

    print(f"{hours} h, {file.stat().st_size / 2**20:.1f} MB")
    for kind in ("verbose_json", "srt"):
        with watched(server, kind):
            server.content(id, response_format=kind).raise_for_status()
    with watched(server, "the first save of a transcript that has no index"):
        save(range(1))
    print(f"  a later save: {saves(1)}")
    with watched(server, "one edit of nearly every sentence"):
        save(range(20, len(sentences)))
    print(f"  a save after that: {saves(10)}")
    with watched(server, "verbose_json after that"):
        server.content(id, response_format="verbose_json").raise_for_status()
    with watched(server, "four abandoned downloads, and 10 s"):
        for _ in range(4):
            with suppress(httpx.TimeoutException):
                server.http.get(f"{JOBS}/{id}/content?response_format=srt", timeout=0.3)
        time.sleep(10)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", help="serve from this other checkout, to compare with it")
    other = parser.parse_args().checkout
    variables = {"PYTHONPATH": other, "PYTHONSAFEPATH": "1"} if other else {}
    with started("--model", MODEL, "--engine", "transformers", variables=variables) as server:
        server.wait_until_ready()
        for hours in (1, 10):
            measure(server, hours)


if __name__ == "__main__":
    main()
