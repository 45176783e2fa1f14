"""Accept Wyoming's connections."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.server.wyoming.connection import Connection
from asr_server.settings import Settings


@asynccontextmanager
async def serving(
    listener: socket.socket, pool: Pool, admission: Admission, settings: Settings
) -> AsyncIterator[None]:
    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.CancelledError):  # or asyncio logs it as the server stops
            await Connection(pool, admission, settings).serve(reader, writer)

    server = await asyncio.start_server(accept, sock=listener, limit=1024 * settings.max_header_kb)
    try:
        yield
    finally:
        server.close()
