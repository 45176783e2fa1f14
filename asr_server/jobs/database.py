"""Open the jobs' database, SQLite or PostgreSQL, and bring its schema up to date."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from asr_server.errors import JobsUnavailable
from asr_server.jobs.migrations import MIGRATIONS
from asr_server.settings import Settings

FILE_NAME = "jobs.sqlite"
_MIGRATION_LOCK = 0x617372  # any number that all replicas share
_BUSY_MS = 30_000  # how long SQLite waits for another writer
_SQLITE_SETUP = [
    f"PRAGMA {pragma}"
    for pragma in (
        "foreign_keys=ON",
        "secure_delete=ON",
        "synchronous=FULL",
        f"busy_timeout={_BUSY_MS}",
    )
]
# A replica that freezes inside a transaction must lose its locks, or nobody can take its jobs.
_POSTGRESQL_SETUP = ["SET idle_in_transaction_session_timeout = '10s'", "SET lock_timeout = '15s'"]
_SCHEMA = sa.table("asr_schema", sa.column("version"), sa.column("name"))


def create_engine(settings: Settings) -> sa.Engine:
    if settings.database_url:
        url = sa.make_url(settings.database_url.get_secret_value())
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 10},
            pool_pre_ping=True,
            hide_parameters=True,  # errors are logged
        )
    else:
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(_private(settings.data_folder / FILE_NAME))),
            connect_args={"isolation_level": "IMMEDIATE"},
            hide_parameters=True,
        )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        for statement in _POSTGRESQL_SETUP if settings.database_url else _SQLITE_SETUP:
            connection.execute(statement)
        connection.commit()

    return engine


def migrate(engine: sa.Engine, folder: Path, may_change: bool = True) -> None:
    """Bring the schema up to date. All or nothing. `folder` is for the jobs' files."""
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
        if version < len(MIGRATIONS) and not may_change:  # an older server may be at work on it
            raise JobsUnavailable(
                "The jobs' database is not set up for this release. Start this release's server "
                "first, which does that."
            )
        _pair(folder / f"database-{name}", may_be_new=is_sqlite or not version)
        for number, steps in enumerate(MIGRATIONS[version:], version + 1):
            for step in steps:
                if isinstance(step, str):
                    connection.exec_driver_sql(step)
                else:
                    step(connection, folder)
            connection.execute(sa.update(_SCHEMA).values(version=number))
    if is_sqlite:
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # reads do not wait for writes


def empty_log(engine: sa.Engine) -> bool:
    """Cut SQLite's write-ahead log, which still holds deleted rows. False if it is being read."""
    if engine.name != "sqlite":
        return True
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA busy_timeout=500")  # every writer waits meanwhile
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={_BUSY_MS}")


def _private(file: Path) -> Path:
    """Let only this user read the database's file.

    It holds corrections, and data_dir may be open to other users. Its log takes its mode.
    """
    if not file.exists():
        file.touch(0o600)
    for each in file.parent.glob(f"{file.name}*"):
        with suppress(OSError):  # some file systems have no modes
            each.chmod(0o600)
    return file


def _pair(marker: Path, may_be_new: bool) -> None:
    """Check that the folder is this database's. A replica that lacks the files fails its jobs."""
    folder = marker.parent
    if marker.exists():
        return
    if any(folder.glob("database-*")) and any(folder.glob("job_*")):
        raise JobsUnavailable(
            "data_dir holds the jobs of another database, which would never run or expire. Go "
            "back to that database until they are gone, or choose another data_dir."
        )
    if not may_be_new:
        raise JobsUnavailable(
            "data_dir is not the one that this database's jobs are kept in. Give every replica "
            f"the same storage. If that is lost, create jobs/{marker.name} in data_dir."
        )
    folder.mkdir(mode=0o700, exist_ok=True)
    marker.touch()
