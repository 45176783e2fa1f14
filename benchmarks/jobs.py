"""Jobs: kills at seeded moments, throughput beside the batch command, and a full database."""

import re
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from statistics import median

from asr_server.jobs.job import new_id
from benchmarks.batch import transcribe
from benchmarks.corpus import arguments, grouped, read_clips
from tests.support.crashes import survive
from tests.support.media import wav
from tests.support.postgres import postgres
from tests.support.server import MODEL, started, wait_for
from tests.support.speech import SENTENCES, talk


def kills(engine: str, count: int, with_postgres: bool) -> None:
    """Every tenth recording is long, so that there is work left at the last kill."""
    lengths = [80 if number % 10 == 0 else 2 + number % 5 for number in range(50)]
    clips = [wav(talk((SENTENCES * 11)[n % 16 :][:length])) for n, length in enumerate(lengths)]
    with (
        tempfile.TemporaryDirectory() as folder,
        (postgres if with_postgres else nullcontext)() as db,
    ):
        flags, variables = ["--model", MODEL, "--engine", engine], {"ASR_DATA_DIR": folder}
        unfinished, texts = survive(
            partial(started, *flags), variables, clips, count, 7, db, longest_life=15
        )
    print(f"Unfinished jobs at each kill: {unfinished}")
    print(f"All finished once. {sum(a == b for a, b in texts)} of 50 have a plain request's text.")


def throughput(model: str, name: str, paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as out:
        *_, said = transcribe(*paths, "-o", out, "-f", "json", "--model", model)
    batch = float(re.search(r"([\d.]+) times real time", said)[1])
    with started("--model", model) as server, ThreadPoolExecutor(4) as threads:
        server.wait_until_ready().ended(server.submit(b""))
        began = time.perf_counter()
        ids = list(threads.map(lambda path: server.submit(path.read_bytes()), paths))
        while sum(server.log.count(f"{id} status") for id in ids) < len(ids):
            time.sleep(0.2)
        seconds = time.perf_counter() - began
        speed = sum(server.job(id)["duration"] for id in ids) / seconds
    print(f"{name}: jobs {speed:.1f}x, the batch command {batch}x, ratio {speed / batch:.2f}")


def full_database() -> None:
    with started("--model", MODEL, "--engine", "transformers") as server:
        first = server.wait_until_ready().submit(wav(talk(SENTENCES[:1])))
        wait_for(lambda: server.job(first)["status"] == "completed")
        routes = {"status": f"/{first}", "list": "", "filter": "?status=failed"}
        routes["later page"] = f"?after={first}&order=asc"
        for added in (99, 99_900):
            with closing(sqlite3.connect(server.data_dir / "jobs.sqlite")) as database:
                row = database.execute("SELECT * FROM asr_jobs").fetchone()
                rows = ((new_id(), *row[1:]) for _ in range(added))
                database.executemany(
                    f"INSERT INTO asr_jobs VALUES ({','.join('?' * len(row))})", rows
                )
                database.commit()
            for name, route in routes.items():
                calls = (server.http.get(f"/v1/audio/jobs{route}") for _ in range(200))
                took = median(call.raise_for_status().elapsed.total_seconds() for call in calls)
                print(f"After {added} more: {name} {1000 * took:.1f} ms")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--measure", choices=["kills", "replicas", "throughput", "size"], required=True
    )
    parser.add_argument("--engine", default="vllm", help="for the kills")
    parser.add_argument("--kills", type=int, default=20)
    given = parser.parse_args()
    if given.measure == "throughput":
        for name, clips in grouped(read_clips(given.speech), given.sets).items():
            throughput(given.model, name, [clip.path for clip in clips])
    elif given.measure == "size":
        full_database()
    else:
        kills(given.engine, given.kills, given.measure == "replicas")


if __name__ == "__main__":
    main()
