"""A client's frames, read ahead of their handling, so that pings and a hang-up are still seen."""

import asyncio
import sys

from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

MOST_BYTES = 32 * 2**20


class Inbox:
    def __init__(self) -> None:
        self._frames: asyncio.Queue[Message] = asyncio.Queue()
        self._bytes = 0
        self._taken = asyncio.Event()

    @property
    def is_empty(self) -> bool:
        return self._frames.empty()

    async def fill_from(self, socket: WebSocket) -> None:
        """Ends only by raising WebSocketDisconnect."""
        while (message := await socket.receive())["type"] == "websocket.receive":
            self._frames.put_nowait(message)
            self._bytes += _size(message)
            while self._bytes > MOST_BYTES:
                self._taken.clear()
                await self._taken.wait()
        raise WebSocketDisconnect

    async def next(self) -> Message:
        await asyncio.sleep(0)  # a backlog must not block other connections
        message = await self._frames.get()
        self._bytes -= _size(message)
        self._taken.set()
        return message


def _size(message: Message) -> int:
    """The memory that a message takes.

    One wide character makes a whole string take four bytes for each.
    """
    return 300 + sys.getsizeof(message.get("text") or message.get("bytes"))  # 300: the dict itself
