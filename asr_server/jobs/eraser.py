"""Erase jobs, and the files that they no longer need. All methods block, and work on a full disk.

A row stands for as long as its folder may, so no file is forgotten.
"""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from asr_server.jobs import database
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import Job
from asr_server.jobs.outages import is_disk_full
from asr_server.jobs.reserve import Reserve
from asr_server.jobs.store import JOBS, Store

MOST_AT_ONCE = 200
COMPACT_EVERY_SECONDS = 60  # at most, since it rewrites the whole search index

log = logging.getLogger(__name__)


class Eraser:
    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root, self.reserve = store, root, Reserve(root)
        self._unerasable: set[str] = set()
        self._is_log_empty = False
        self._compacted_at = -math.inf

    def erase(self, job: Job) -> None:
        """Hide the job, and remove its files and its row.

        An upload that has since been accepted stays.
        """
        still = [JOBS.c.status == "uploading"] if job.status == "uploading" else []
        hide = partial(
            self._store.change, JOBS.c.id == job.id, *still, status="erasing", idempotency_key=None
        )
        try:
            if not self.reserve.with_room(hide):
                return
        except SQLAlchemyError as error:  # on a full disk, the files themselves make the room
            if still or not is_disk_full(error):
                raise
        self._remove(job)
        self._empty_log()

    def erase_with(self, delete: Callable[[], None]) -> None:
        """Delete some other row, so that no copy of it is left."""
        self.reserve.with_room(delete)
        self._is_log_empty = False
        self._empty_log()

    def cancel(self, job: Job, replica: str) -> Job | None:
        if cancelled := self.reserve.with_room(partial(self._store.cancel, job, replica)):
            Folder(self._root, cancelled).tidy()
        return cancelled

    def sweep(self) -> None:
        """Erase what has expired, and what a crash left half erased or untidy."""
        is_due = sa.or_(JOBS.c.status == "erasing", JOBS.c.expires_at < time.time())
        for job in self._store.select(is_due, limit=MOST_AT_ONCE + len(self._unerasable)):
            try:
                self._remove(job)
            except OSError as error:
                if job.id not in self._unerasable:
                    log.error("The files of %s cannot be erased: %s.", job.id, error.strerror)
                self._unerasable.add(job.id)
        if time.monotonic() > self._compacted_at + COMPACT_EVERY_SECONDS:
            self.compact()
        self._empty_log()
        self._tidy()

    def compact(self) -> None:
        """Rewrite SQLite's search index, which keeps erased jobs' terms until then."""
        if self._store.engine.name != "sqlite":
            return
        self._compacted_at = time.monotonic()
        with suppress(SQLAlchemyError), self._store.engine.begin() as connection:
            if connection.exec_driver_sql("DELETE FROM asr_search_leftovers").rowcount:
                connection.exec_driver_sql("INSERT INTO asr_search(asr_search) VALUES ('optimize')")
                self._is_log_empty = False
        self._empty_log()

    def _tidy(self) -> None:
        """Remove the files that ended jobs no longer need.

        A job that has ended names its replica until its files have been tidied.
        """
        named = self._store.select(JOBS.c.replica.is_not(None), limit=10 * MOST_AT_ONCE)
        if ended := [job for job in named if job.status in ("completed", "cancelled")]:
            for job in ended:
                Folder(self._root, job).tidy()
            are_tidy = JOBS.c.id.in_([job.id for job in ended])
            self.reserve.with_room(partial(self._store.change, are_tidy, replica=None))

    def _remove(self, job: Job) -> None:
        def delete_row() -> None:
            with self._store.engine.begin() as connection:
                connection.execute(sa.delete(JOBS).where(JOBS.c.id == job.id))

        Folder(self._root, job).erase()
        self.reserve.with_room(delete_row)
        self._is_log_empty = False

    def _empty_log(self) -> None:
        """Empty SQLite's log if rows have been removed.

        After a failure, the next sweep tries again.
        """
        if not self._is_log_empty:
            self._is_log_empty = True  # first, since another thread may remove a row meanwhile
            is_done = False
            with suppress(SQLAlchemyError):
                is_done = self.reserve.with_room(partial(database.empty_log, self._store.engine))
            if not is_done:
                self._is_log_empty = False
        if self._store.engine.name == "sqlite":
            self.reserve.fill()
