"""Decoding in a process of its own."""

import io
import threading

import numpy as np
import psutil
import pytest

from asr_server.audio import helper
from asr_server.audio.decode import FileReader
from asr_server.audio.pace import Pace
from asr_server.audio.tracks import TrackWish
from asr_server.errors import TooLarge, TranscriptionFailed, UnreadableAudio
from asr_server.transcript import AudioLimits
from tests.support.media import encode, wav
from tests.support.speech import SENTENCES, talk

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_helper_for_any_size(monkeypatch):
    monkeypatch.setattr(helper, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(helper, "_helpers", threading.Semaphore(1))
    children = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= children and helper._helpers.acquire(False)


@pytest.fixture(scope="module")
def mp3():
    return encode(np.tile(talk(SENTENCES[:2]), 24), format="mp3", codec="mp3")


def opened(data, open_with=helper.open_reader, **limits):
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    return open_with(file, TrackWish(None, ()), Pace(), AudioLimits(**limits))


def everything(reader):
    try:
        return np.hstack(list(reader.blocks())), reader.samples, reader.warnings
    finally:
        reader.close()


def test_the_samples_and_warnings_are_those_of_the_front_process(mp3):
    cut_off = mp3[: len(mp3) // 2]
    reader = opened(cut_off)
    found, expected = everything(reader), everything(opened(cut_off, FileReader))
    np.testing.assert_equal(found, expected)
    assert isinstance(reader, helper.HelperReader) and found[2] and reader.channel_names


def test_a_wav_or_a_file_with_no_free_core_is_read_in_place(mp3):
    readers = [opened(wav(talk(SENTENCES[:1]))), opened(mp3), opened(mp3)]
    for reader in readers:
        reader.close()
    assert [type(reader) for reader in readers] == [FileReader, helper.HelperReader, FileReader]


def test_a_refusal_keeps_its_kind_and_field(mp3):
    with pytest.raises(UnreadableAudio, match="not audio"):
        everything(opened(b"words " * 999))
    with pytest.raises(TooLarge, match="max_audio_seconds") as refusal:
        everything(opened(mp3, seconds=5))
    assert refusal.value.param == "file"


def test_a_helper_that_dies_is_never_taken_for_the_end_of_the_file(mp3):
    reader = opened(mp3)
    next(reader.blocks())
    reader._process.kill()
    with pytest.raises(TranscriptionFailed, match="has died"):
        everything(reader)


def test_a_disk_that_fails_is_reported(mp3):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if size > 12:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(OSError, match="Input/output"):
        everything(opened(Failing(mp3)))
