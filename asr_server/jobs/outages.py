"""Wait out a database that is away, or a disk that is full or failing."""

import errno
import logging
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_fixed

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


def cause_of(error: BaseException | None) -> str:
    """An error's cause, in one line with no SQL."""
    cause = error.orig if isinstance(error, DBAPIError) else getattr(error, "strerror", None)
    return str(cause or error).partition("\n")[0].rstrip(".")


def _is_outage(error: BaseException) -> bool:
    is_deleted = isinstance(error, FileNotFoundError)
    return isinstance(error, SQLAlchemyError | OSError) and not is_deleted


def _log_first(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning("A job waits until it can be stored: %s.", cause_of(state.outcome.exception()))


async def persistently(
    function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs
) -> Result:
    """Call `function` in a thread, and again until the database and the disk let it succeed."""
    retrying = AsyncRetrying(
        retry=retry_if_exception(_is_outage), wait=wait_fixed(RETRY_SECONDS), after=_log_first
    )
    return await retrying(blocking, function, *arguments, **keywords)
