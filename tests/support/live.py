"""Speak to /v1/realtime through the official client."""

import base64
from contextlib import contextmanager

import numpy as np

from tests.support.speech import RATE, resample

# Tests read events only after they have sent the speech. A client whose queue of 16 events is full
# stops reading, misses the answer to its own ping, and hangs up after 40 s.
UNBOUNDED = {"max_queue": None}


@contextmanager
def connected(server, **audio_input):
    with server.client.realtime.connect(
        extra_query={"intent": "transcription"}, websocket_connection_options=UNBOUNDED
    ) as connection:
        assert connection.recv().type == "session.created"
        connection.session.update(
            session={"type": "transcription", "audio": {"input": audio_input}}
        )
        assert connection.recv().type == "session.updated"
        yield connection


def pcm(samples):
    return (32767 * resample(samples, RATE, 24_000).clip(-1, 1)).astype(np.int16).tobytes()


def append(connection, data, size=4801):
    """By default in chunks that end mid-sample."""
    for at in range(0, len(data), size):
        connection.input_audio_buffer.append(audio=base64.b64encode(data[at : at + size]).decode())


def until_text(connection):
    """The events up to the end of the next turn."""
    events = []
    while not events or not events[-1].type.endswith((".completed", ".failed", "error")):
        if (event := connection.recv()).type != "conversation.item.done":
            events.append(event)
    return events


def manual_turn(connection, samples):
    append(connection, pcm(samples))
    connection.input_audio_buffer.commit()
    return until_text(connection)


def deltas(events):
    return "".join(event.delta for event in events if event.type.endswith(".delta"))
