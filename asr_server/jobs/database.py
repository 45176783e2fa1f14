"""Open the jobs' database, SQLite or PostgreSQL, and bring its schema up to date."""

import secrets
import sqlite3
from pathlib import Path

import sqlalchemy as sa

from asr_server.errors import JobsUnavailable
from asr_server.settings import Settings

FILE_NAME = "jobs.sqlite"
_MIGRATION_LOCK = 0x617372  # any number that all replicas share

# Each entry raises the version by one, in SQL that both databases take. Never edit a released one.
MIGRATIONS = [
    """
    CREATE TABLE asr_jobs (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, task TEXT NOT NULL,
        model TEXT NOT NULL, filename TEXT NOT NULL, is_long BOOLEAN NOT NULL,
        created_at DOUBLE PRECISION NOT NULL, duration DOUBLE PRECISION, metadata JSON,
        webhook_url TEXT, idempotency_key TEXT, fingerprint TEXT, replica TEXT, attempt TEXT,
        fruitless_starts INTEGER NOT NULL, processed_seconds DOUBLE PRECISION NOT NULL,
        started_at DOUBLE PRECISION, finished_at DOUBLE PRECISION, expires_at DOUBLE PRECISION,
        revision INTEGER NOT NULL, correction TEXT, warnings JSON, error JSON
    );
    CREATE INDEX asr_jobs_by_owner ON asr_jobs (owner, id);
    CREATE INDEX asr_jobs_by_owner_and_status ON asr_jobs (owner, status, id);
    CREATE INDEX asr_jobs_by_status ON asr_jobs (status, created_at);
    CREATE INDEX asr_jobs_by_expiry ON asr_jobs (expires_at);
    CREATE UNIQUE INDEX asr_jobs_by_key ON asr_jobs (idempotency_key, owner);
    CREATE TABLE asr_replicas (id TEXT PRIMARY KEY, beats BIGINT NOT NULL)
    """,
]
_SCHEMA = sa.table("asr_schema", sa.column("version"), sa.column("name"))


def create_engine(settings: Settings) -> sa.Engine:
    if settings.database_url:
        url = sa.make_url(settings.database_url.get_secret_value())
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 10},
            pool_pre_ping=True,
            hide_parameters=True,  # errors are logged
        )
    file = str(settings.data_folder / FILE_NAME)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=file),
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: object) -> None:
        for pragma in ("foreign_keys=ON", "secure_delete=ON", "synchronous=FULL"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def migrate(engine: sa.Engine, folder: Path) -> None:
    """All or nothing. `folder` is for the jobs' files."""
    is_sqlite = engine.name == "sqlite"
    with engine.begin() as connection:
        lock = (
            "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        )
        connection.exec_driver_sql(lock)
        if not sa.inspect(connection).has_table(_SCHEMA.name):
            connection.exec_driver_sql("CREATE TABLE asr_schema (version INTEGER, name TEXT)")
            connection.execute(sa.insert(_SCHEMA).values(version=0, name=secrets.token_hex(8)))
        version, name = connection.execute(sa.select(_SCHEMA)).one()
        if version > len(MIGRATIONS):
            raise JobsUnavailable(
                f"The stored jobs are from a newer release (schema {version}, and this one reads "
                f"{len(MIGRATIONS)}). They are left as they are. Upgrade asr-server."
            )
        # A replica that cannot see the files would fail every job that it took.
        marker = folder / f"database-{name}"
        if not marker.exists() and any(folder.glob("database-*")) and any(folder.glob("job_*")):
            raise JobsUnavailable(
                "data_dir holds the jobs of another database, which would never run or expire. Go "
                "back to that database until they are gone, or choose another data_dir."
            )
        if is_sqlite or not version:
            folder.mkdir(mode=0o700, exist_ok=True)
            marker.touch()
        elif not marker.exists():
            raise JobsUnavailable(
                "data_dir is not the one that this database's jobs are kept in. Give every replica "
                f"the same storage. If that is lost, create jobs/{marker.name} in data_dir."
            )
        for number, migration in enumerate(MIGRATIONS[version:], version + 1):
            for statement in migration.split(";"):
                connection.exec_driver_sql(statement)
            connection.execute(sa.update(_SCHEMA).values(version=number))
    if is_sqlite:
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # reads do not wait for writes
