"""The few things that Windows does otherwise than Linux and macOS."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def after_fork(in_child: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=in_child)


if sys.platform == "win32":

    def detached(inherited: socket.socket | None = None) -> dict[str, Any]:
        handles = [inherited.fileno()] if inherited else []
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return {
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
        }

    def kill_group(process: asyncio.subprocess.Process) -> None:
        with suppress(ProcessLookupError, PermissionError):
            process.kill()

    def on_signal(number: int, handle: Callable[[int], None]) -> None:
        loop = asyncio.get_running_loop()
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(handle, number))

    def try_lock(folder: str) -> bool:
        try:
            os.open(Path(folder, ".asr-server-lock"), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            return False
        return True

    def sync_folder(folder: Path) -> None:
        """A folder cannot be opened here, and NTFS keeps a journal of its names."""

    def most_descriptors() -> int:
        return 8192  # the C library's limit

    def user_id() -> int:
        return 0  # as in st_uid. Each user has a temporary folder of their own

else:
    import fcntl
    import resource

    def detached(inherited: socket.socket | None = None) -> dict[str, Any]:
        """Popen's options for a child that Ctrl-C does not reach, and that inherits a socket."""
        return {"start_new_session": True, "pass_fds": [inherited.fileno()] if inherited else []}

    def kill_group(process: asyncio.subprocess.Process) -> None:
        """End a detached child, and its own children."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    def on_signal(number: int, handle: Callable[[int], None]) -> None:
        asyncio.get_running_loop().add_signal_handler(number, handle, number)

    def try_lock(folder: str) -> bool:
        """Lock a folder until this process ends. No lock file is left among the user's files."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # a network file system may have no locks
            return not isinstance(error, BlockingIOError)
        return True

    def sync_folder(folder: Path) -> None:
        """Make the names in a folder last through a power cut."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def most_descriptors() -> int:
        """Raise the limit on open files as far as it goes, and return it."""
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # macOS refuses its own hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def user_id() -> int:
        return os.getuid()
