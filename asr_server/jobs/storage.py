"""Open the jobs' database and folder, for a server or for `asr-server jobs`."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from asr_server.errors import DiskFull, JobsUnavailable
from asr_server.jobs import database
from asr_server.jobs.outages import NO_ROOM, cause_of, is_disk_full
from asr_server.jobs.reserve import Reserve
from asr_server.jobs.store import Store
from asr_server.settings import Settings

log = logging.getLogger(__name__)


@contextmanager
def opened(settings: Settings, to_serve: bool) -> Iterator[Store]:
    """Open and check the storage.

    It blocks. Only one server at a time may run the jobs of an SQLite file.
    """
    root = settings.data_folder / "jobs"
    with ExitStack() as held:
        with _opening():
            if root.parts[0].startswith("~"):
                raise OSError(0, "its home folder is not known")
            root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if to_serve and not settings.database_url:
                held.enter_context(FileLock(root.with_suffix(".lock"), 0, thread_local=False))
            engine = database.create_engine(settings)
            held.callback(engine.dispose)
            store, reserve = Store(engine, settings.job_retention_hours), Reserve(root)
            reserve.with_room(partial(database.migrate, engine, root, may_change=to_serve))
            if to_serve:
                if not os.access(root, os.W_OK):  # a replica that cannot write must take no work
                    raise OSError(0, "it is read-only")
                reserve.with_room(store.apply_retention)
        yield store


@contextmanager
def reaching() -> Iterator[None]:
    """Turn a fault of the storage into an error for a caller, who must not wait it out."""
    try:
        yield
    except (SQLAlchemyError, OSError) as error:
        if is_disk_full(error):
            raise DiskFull(NO_ROOM) from None
        raise _unreachable(error) from None


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise JobsUnavailable(
            "Another server keeps its jobs in this data_dir. Give this one its own, or give both "
            "a database_url."
        ) from None
    except OSError as error:
        raise JobsUnavailable(
            f"Jobs cannot be stored, because data_dir cannot be written: {cause_of(error)}. "
            "The server's operator can set it to a folder that can."
        ) from None
    except (SQLAlchemyError, ValueError) as error:
        raise _unreachable(error) from None


def _unreachable(error: Exception) -> JobsUnavailable:
    """The cause may name hosts and paths, so it goes to the log alone."""
    log.warning("The stored jobs cannot be reached: %s.", cause_of(error))
    return JobsUnavailable(
        "The jobs' database or data_dir cannot be reached. Try again shortly. The server's log "
        "has the cause."
    )
