"""How long a search takes among 100 recordings and among 10,000, on SQLite and PostgreSQL."""

import tempfile
import time
from contextlib import ExitStack
from statistics import median

import numpy as np

from asr_server.jobs import passages, storage
from asr_server.jobs.job import Job, new_id
from asr_server.jobs.search import Search
from asr_server.settings import Settings
from asr_server.transcripts.editing.corrections import with_timed
from tests.support.jobs import spoken
from tests.support.postgres import postgres

SENTENCES, WORDS, VOCABULARY = 30, 12, 30_000
TEXTS = 200  # different ones, which are used over and over
FAILING = 101  # one job in so many


def word(rank: int) -> str:
    return "".join(chr(ord("a") + int(digit)) for digit in str(rank))


def made_up(random: np.random.Generator) -> list[passages.Passage]:
    """Words are as frequent as Zipf's law has them."""
    ranks = (VOCABULARY ** random.random((SENTENCES, WORDS))).astype(int)
    return passages.of_speech(with_timed(spoken([" ".join(map(word, own)) for own in ranks]), {}))


def measure(settings: Settings, texts: list[list[passages.Passage]]) -> None:
    queries = {
        "common": ("", word(1), None),
        "two common words": ("", f"{word(2)} {word(3)}", None),
        "two words": ("", f"{word(2)} {word(30)}", None),
        "two rarer words": ("", f"{word(40)} {word(30)}", None),
        "one name": ("", "call 57", None),
        "absent": ("", "zzz", None),
        "common, for a key with no recordings": ("other", word(1), None),
        "common, among completed jobs": ("", word(1), "completed"),
        "common, among failed jobs": ("", word(1), "failed"),
        "every name, among failed jobs": ("", "call", "failed"),
    }
    with storage.opened(settings, to_serve=True) as store:
        search, plain = Search(store), {"owner": "", "task": "transcribe", "model": ""}
        for first, count in ((0, 100), (100, 10_000)):
            for number in range(first, count):
                own = {"id": new_id(), "filename": f"call {number}", "created_at": 0}
                status = "completed" if number % FAILING else "failed"
                store.reserve(job := Job(status=status, is_long=False, **own, **plain))
                speech = texts[number % TEXTS] if status == "completed" else []
                search.put(job, [passages.of_name(job.filename), *speech])
            with store.engine.begin() as connection:
                if settings.database_url:
                    connection.exec_driver_sql("ANALYZE")  # as it does by itself within a minute
            for name, (owner, query, status) in queries.items():
                took = []
                for _ in range(9):
                    started = time.perf_counter()
                    found = search.page(owner, query, status, None, False, 20)
                    took.append(1000 * (time.perf_counter() - started))
                print(f"{store.engine.name}, {count}, {name}: {median(took):.1f} ms, {len(found)}")


def main() -> None:
    random = np.random.default_rng(0)
    texts = [made_up(random) for _ in range(TEXTS)]
    for is_sqlite in (True, False):
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            url = None if is_sqlite else stack.enter_context(postgres()).url
            measure(Settings(data_dir=folder, database_url=url), texts)


if __name__ == "__main__":
    main()
