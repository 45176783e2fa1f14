"""The few things that Windows does otherwise than Linux and macOS."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from asyncio.subprocess import Process, create_subprocess_exec
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any


def after_fork(in_child: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=in_child)


if sys.platform == "win32":
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

    async def spawn(command: Sequence[str], shared: socket.socket, **options: Any) -> Process:
        process = await create_subprocess_exec(
            *command, stdin=subprocess.PIPE, **options, **DETACHED
        )
        assert process.stdin and process.stdout
        try:
            # A virtual environment's python.exe starts the real one, so its id must be asked for.
            if (pid := await process.stdout.readline()).strip().isdigit():
                process.stdin.write(shared.share(int(pid)))
                process.stdin.close()
                await process.stdout.readline()  # it has the socket, so ours may be closed
        finally:
            process.stdin.close()
        return process

    def socket_from_parent() -> socket.socket:
        print(os.getpid(), flush=True)
        connection = socket.fromshare(sys.stdin.buffer.read())
        print(flush=True)
        return connection

    def kill_group(process: Process) -> None:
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

    DETACHED: dict[str, Any] = {"start_new_session": True}  # for a child that Ctrl-C does not reach

    async def spawn(command: Sequence[str], shared: socket.socket, **options: Any) -> Process:
        """Start a detached child, which calls `socket_from_parent`. Its stdout must be a pipe."""
        options |= DETACHED | {"stdin": subprocess.DEVNULL, "pass_fds": [shared.fileno()]}
        return await create_subprocess_exec(*command, str(shared.fileno()), **options)

    def socket_from_parent() -> socket.socket:
        connection = socket.socket(fileno=int(sys.argv[1]))
        connection.set_inheritable(False)
        return connection

    def kill_group(process: Process) -> None:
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
