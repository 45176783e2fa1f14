"""Wait out a database that is away, or a disk that is full or failing."""

import asyncio
import errno
import logging
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from asr_server.jobs.threads import Given, Result, blocking

RETRY_SECONDS = 1
NO_ROOM = (
    "The server's disk is too full to store this. Delete finished jobs, or try again later. Its "
    "operator can free space in data_dir."
)
# SQLite reports a quota, and no room for its index of the log, as faults of input and output.
_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_FULL_IN_POSTGRESQL = "53100"

log = logging.getLogger(__name__)


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    cause = getattr(error, "orig", None)
    codes = {getattr(cause, name, None) for name in ("sqlite_errorname", "sqlstate")}
    return not codes.isdisjoint([*_FULL, _FULL_IN_POSTGRESQL])


def cause_of(error: Exception) -> str:
    """One line, with no SQL."""
    cause = error.orig if isinstance(error, DBAPIError) else getattr(error, "strerror", None)
    return str(cause or error).partition("\n")[0].rstrip(".")


async def persistently(
    function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
) -> Result:
    is_logged = False
    while True:
        try:
            return await blocking(function, *arguments, **keywords)
        except (SQLAlchemyError, OSError) as error:
            if isinstance(error, FileNotFoundError):  # the job has been deleted
                raise
            if not is_logged:
                log.warning("A job waits until it can be stored: %s.", cause_of(error))
            is_logged = True
        await asyncio.sleep(RETRY_SECONDS)
