"""A file that holds some space. SQLite needs room to delete a row, and even to open."""

import os
import random
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from asr_server.jobs.outages import is_disk_full
from asr_server.jobs.threads import Result

RESERVE_BYTES = 2**23  # twice what SQLite's log holds before it is written back
# Of what is left, before each further try. Another writer may take what is freed, so it is freed
# in parts.
SHARES_KEPT = (15 / 16, 3 / 4, 1 / 2)


class Reserve:
    def __init__(self, root: Path) -> None:
        self._file, self._lock = root / "reserve", threading.RLock()

    def fill(self) -> None:
        """Take as much of the space as there is."""
        with self._lock, suppress(OSError), self._file.open("ab", buffering=0) as file:
            size = min(RESERVE_BYTES, shutil.disk_usage(self._file).total // 32)
            if size > file.tell():
                file.write(random.randbytes(size - file.tell()))  # some disks compress zeros

    def with_room(self, work: Callable[[], Result]) -> Result:
        """Do the work. While the disk is full, give up more of the space, and do it again."""
        with _ignoring_a_full_disk():
            return work()
        with self._lock:
            try:
                for share in SHARES_KEPT:
                    with suppress(OSError):  # it may be absent
                        os.truncate(self._file, int(share * self._file.stat().st_size))
                    with _ignoring_a_full_disk():
                        return work()
                self._file.unlink(missing_ok=True)
                return work()
            finally:
                self.fill()  # before another program takes what is left


@contextmanager
def _ignoring_a_full_disk() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, OSError) as error:
        if not is_disk_full(error):
            raise
