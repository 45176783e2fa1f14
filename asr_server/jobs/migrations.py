"""The steps from an empty database to today's schema. Never edit one that has been released."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from asr_server.jobs.job import webhook_host

# A step is SQL that both databases take, or a function that is also given the jobs' folder.
Step = str | Callable[[sa.Connection, Path], None]


def _fill_version_2(connection: sa.Connection, folder: Path) -> None:
    def update(job_id: str, **values: object) -> None:
        jobs = sa.table("asr_jobs", *map(sa.column, ["id", *values]))
        connection.execute(sa.update(jobs).where(jobs.c.id == job_id).values(values))

    def rows(query: str) -> list[sa.Row[tuple[object, ...]]]:
        return list(connection.exec_driver_sql(query))

    # Version 1 knew the time of the last edit only by its file.
    for job in rows("SELECT id, correction, touched_at FROM asr_jobs WHERE revision > 0"):
        with suppress(OSError):
            edited = (folder / job.id / f"corrections-{job.correction}.json").stat().st_mtime
            update(job.id, touched_at=max(job.touched_at, edited))
    for job in rows("SELECT id, webhook_url FROM asr_jobs WHERE webhook_url IS NOT NULL"):
        update(job.id, webhook_host=webhook_host(job.webhook_url))
    # Version 1 kept the events that were still to be sent in DBOS's queue, as JOB-TRIES.
    schema = None if connection.engine.name == "sqlite" else "dbos"
    if sa.inspect(connection).has_table("workflow_status", schema):
        for task in rows(
            f"SELECT workflow_uuid FROM {schema or 'main'}.workflow_status "
            "WHERE queue_name = 'webhooks' AND status <> 'SUCCESS'"
        ):
            job_id, _, tries = task.workflow_uuid.rpartition("-")
            update(job_id, webhook_tries=int(tries), webhook_due_at=0)


def _add_version_3(connection: sa.Connection, folder: Path) -> None:
    """The voices, and the passages with their index. The server fills those as it runs."""
    is_sqlite = connection.engine.name == "sqlite"
    id, terms, sample = (
        ("INTEGER", "TEXT", "BLOB") if is_sqlite else ("BIGINT", "TSVECTOR", "BYTEA")
    )
    in_sqlite = [
        "CREATE VIRTUAL TABLE asr_search USING fts5(terms, content=asr_passages, content_rowid=id, "
        "columnsize=0)",
        "CREATE TABLE asr_search_leftovers (id INTEGER PRIMARY KEY)",  # a row, if there are any
        "CREATE TRIGGER asr_passage_added AFTER INSERT ON asr_passages BEGIN "
        "INSERT INTO asr_search(rowid, terms) VALUES (new.id, new.terms); END",
        "CREATE TRIGGER asr_passage_gone AFTER DELETE ON asr_passages BEGIN "
        "INSERT INTO asr_search(asr_search, rowid, terms) VALUES ('delete', old.id, old.terms); "
        "END",
        "CREATE TRIGGER asr_job_gone AFTER DELETE ON asr_jobs BEGIN "
        "INSERT OR IGNORE INTO asr_search_leftovers VALUES (1); END",
    ]
    in_postgresql = ["CREATE INDEX asr_search ON asr_passages USING GIN (terms)"]
    for statement in (
        f"CREATE TABLE asr_passages (id {id} PRIMARY KEY, terms {terms} NOT NULL, body TEXT, "
        "job_id TEXT NOT NULL REFERENCES asr_jobs (id) ON DELETE CASCADE)",
        "CREATE INDEX asr_passages_by_job ON asr_passages (job_id)",
        *(in_sqlite if is_sqlite else in_postgresql),
        "CREATE TABLE asr_voices (id TEXT PRIMARY KEY, owner TEXT NOT NULL, key_digest TEXT, "
        "name TEXT NOT NULL, created_at BIGINT NOT NULL, format_version INTEGER NOT NULL, "
        f"sample {sample} NOT NULL)",
    ):
        connection.exec_driver_sql(statement)


# Each entry raises the version by one.
MIGRATIONS: list[list[Step]] = [
    [
        """
        CREATE TABLE asr_jobs (
            id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, task TEXT NOT NULL,
            model TEXT NOT NULL, filename TEXT NOT NULL, is_long BOOLEAN NOT NULL,
            created_at DOUBLE PRECISION NOT NULL, duration DOUBLE PRECISION, metadata JSON,
            webhook_url TEXT, idempotency_key TEXT, fingerprint TEXT, replica TEXT, attempt TEXT,
            fruitless_starts INTEGER NOT NULL, processed_seconds DOUBLE PRECISION NOT NULL,
            started_at DOUBLE PRECISION, finished_at DOUBLE PRECISION, expires_at DOUBLE PRECISION,
            revision INTEGER NOT NULL, correction TEXT, warnings JSON, error JSON
        )
        """,
        "CREATE INDEX asr_jobs_by_owner ON asr_jobs (owner, id)",
        "CREATE INDEX asr_jobs_by_owner_and_status ON asr_jobs (owner, status, id)",
        "CREATE INDEX asr_jobs_by_status ON asr_jobs (status, created_at)",
        "CREATE INDEX asr_jobs_by_expiry ON asr_jobs (expires_at)",
        "CREATE UNIQUE INDEX asr_jobs_by_key ON asr_jobs (idempotency_key, owner)",
        "CREATE TABLE asr_replicas (id TEXT PRIMARY KEY, beats BIGINT NOT NULL)",
    ],
    [
        *(
            f"ALTER TABLE asr_jobs ADD COLUMN {column}"
            for column in (
                "key_digest TEXT",
                "audio_bytes BIGINT",
                "keep BOOLEAN NOT NULL DEFAULT FALSE",
                "touched_at DOUBLE PRECISION NOT NULL DEFAULT 0",
                "request TEXT",
                "retries INTEGER NOT NULL DEFAULT 0",
                "faults INTEGER NOT NULL DEFAULT 0",
                "unexplained_faults INTEGER NOT NULL DEFAULT 0",
                "not_before DOUBLE PRECISION NOT NULL DEFAULT 0",
                "waits_for TEXT",
                "webhook_host TEXT",
                "webhook_tries INTEGER NOT NULL DEFAULT 0",
                "webhook_due_at DOUBLE PRECISION",
            )
        ),
        "UPDATE asr_jobs SET keep = (revision > 0), touched_at = COALESCE(finished_at, created_at)",
        "UPDATE asr_jobs SET replica = NULL WHERE status = 'failed'",
        "DROP INDEX asr_jobs_by_status",
        "CREATE INDEX asr_jobs_by_lane ON asr_jobs (status, is_long, touched_at)",
        "CREATE INDEX asr_jobs_by_digest ON asr_jobs (owner, key_digest)",
        "CREATE INDEX asr_jobs_by_replica ON asr_jobs (replica) WHERE replica IS NOT NULL",
        "CREATE INDEX asr_jobs_by_event ON asr_jobs (webhook_due_at) "
        "WHERE webhook_due_at IS NOT NULL",
        """
        CREATE TABLE asr_corrections (
            job_id TEXT NOT NULL REFERENCES asr_jobs (id) ON DELETE CASCADE,
            segment INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (job_id, segment)
        )
        """,
        _fill_version_2,
    ],
    [
        "ALTER TABLE asr_jobs ADD COLUMN is_indexed BOOLEAN NOT NULL DEFAULT FALSE",
        "CREATE INDEX asr_jobs_to_index ON asr_jobs (owner, id) WHERE NOT is_indexed",
        _add_version_3,
        "CREATE INDEX asr_voices_by_owner ON asr_voices (owner)",
    ],
    ["UPDATE asr_jobs SET is_indexed = FALSE"],  # passages gain their owner's term
    ["UPDATE asr_jobs SET is_indexed = FALSE WHERE status <> 'completed'"],  # theirs gain a term
]
