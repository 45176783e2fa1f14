"""The worker process. It talks to the front process over a socket pair."""

import asyncio
import ctypes
import gc
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from typing import Any

from asr_server.errors import AsrError, out_of_gpu_memory
from asr_server.messages import HEADER, packed
from asr_server.system.portable import socket_from_parent
from asr_server.worker.service import Service

_SET_PARENT_DEATH_SIGNAL = 1


class _Forward(logging.Handler):
    """Our own log lines go to the front's log. The libraries' stay on standard error."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        line = {"name": record.name, "levelno": record.levelno, "levelname": record.levelname}
        self._connection.sendall(packed(logging.makeLogRecord(line | {"msg": self.format(record)})))


def _read(
    connection: socket.socket, loop: asyncio.AbstractEventLoop, inbox: asyncio.Queue[Any]
) -> None:
    """Pass the front's messages to the loop.

    Runs in a thread, to notice the front's exit even while the model loads or hangs.
    """
    try:
        stream = connection.makefile("rb")
        while header := stream.read(HEADER.size):
            message = pickle.loads(stream.read(*HEADER.unpack(header)))
            loop.call_soon_threadsafe(inbox.put_nowait, message)
    finally:
        os._exit(0)


async def _serve(connection: socket.socket) -> None:
    inbox: asyncio.Queue[Any] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    threading.Thread(target=_read, args=(connection, loop, inbox), daemon=True).start()
    try:
        load = await inbox.get()
        await Service(load, lambda message: connection.sendall(packed(message))).run(inbox)
    except AsrError as error:
        connection.sendall(packed(error))
    except Exception as error:
        traceback.print_exc()
        if message := out_of_gpu_memory(error):
            connection.sendall(packed(AsrError(message)))
    os._exit(1)  # without waiting for the engine's threads


def _end_with_parent() -> None:
    """The socket's closing is not seen by a worker that is suspended, or hung holding the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def main() -> None:
    _end_with_parent()
    connection = socket_from_parent()
    ours = logging.getLogger("asr_server")
    ours.addHandler(_Forward(connection))
    ours.propagate = False
    ours.setLevel(logging.DEBUG)  # the front drops what it does not want
    gc.disable()  # until the model is loaded: imports make many objects and little garbage
    asyncio.run(_serve(connection))


if __name__ == "__main__":
    main()
