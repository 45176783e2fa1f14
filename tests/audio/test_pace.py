import io
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from asr_server.audio import pace
from asr_server.audio.recording import Recording
from asr_server.errors import TooLarge
from asr_server.options import Options
from asr_server.transcript import AudioLimits
from tests.support.media import read, tiny_packets, wav
from tests.support.server import wait_for
from tests.support.speech import SENTENCES, say

EMPTY_BOX = b"\0\0\0\x08free"
COSTLY = {
    "packets": tiny_packets,
    "boxes": lambda: b"\0\0\0\x10ftypisom\0\0\0\0" + EMPTY_BOX * 2_000_000,
    "tags": lambda: b"\xff\xfb" + b"ID3" * 3_000_000,
}


def recording_of(data, cost):
    return Recording(io.BytesIO(data), Options(), 30, AudioLimits(reading_cost=cost))


@pytest.mark.parametrize("kind", COSTLY)
def test_a_costly_file_takes_turns_with_a_clip_and_stops_when_told(kind, monkeypatch):
    monkeypatch.setattr(pace, "_turns", pace._Turns(1))
    clip, costly = wav(say(SENTENCES[0])), recording_of(COSTLY[kind](), math.inf)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(costly.read)
        try:
            wait_for(lambda: costly.pace.seconds)
            assert read(clip)[1] and not reading.done()
        finally:
            costly.pace.stop()
    assert costly.duration < 32_000 and read(clip)[1]


@pytest.mark.parametrize("kind", COSTLY)
def test_a_costly_file_is_refused_and_never_taken_for_a_short_one(kind):
    with pytest.raises(TooLarge, match="max_reading_cost"):
        list(iter(recording_of(COSTLY[kind](), 0.01).read, None))
