import json
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from deepgram import DeepgramClient, DeepgramClientEnvironment
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

RAW = "encoding=linear16&sample_rate=16000"


@pytest.fixture(scope="session")
def sdk():
    """Deepgram's own client, with every one of its addresses on this server."""

    def client(server, key="none"):
        socket = server.url.replace("http", "ws")
        places = {
            "base": server.url,
            "production": socket,
            "agent": socket,
            "agent_rest": server.url,
        }
        return DeepgramClient(api_key=key, environment=DeepgramClientEnvironment(**places))

    return client


class Stream:
    def __init__(self, socket):
        self.socket = socket

    def speak(self, *channels):
        data = (32767 * np.column_stack(channels).clip(-1, 1)).astype("<i2").tobytes()
        for at in range(0, len(data), 3201):  # most chunks end in the middle of a sample
            self.socket.send(data[at : at + 3201])

    def tell(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind} | fields))

    def next(self):
        return json.loads(self.socket.recv(timeout=120))

    def until(self, key):
        messages = [self.next()]
        while not messages[-1].get(key):
            messages.append(self.next())
        return messages

    def rest(self):
        self.tell("CloseStream")
        messages = []
        with suppress(ConnectionClosedOK):
            while True:
                messages.append(self.next())
        return messages


@pytest.fixture(scope="session")
def stream():
    @contextmanager
    def opened(server, query="", raw=RAW, **options):
        url = f"{server.url.replace('http', 'ws')}/v1/listen?{raw}&{query}"
        with connect(url, max_queue=None, **options) as socket:
            yield Stream(socket)

    return opened
