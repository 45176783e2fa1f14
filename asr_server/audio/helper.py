"""Decode a large file in a process of its own.

Decoding takes several calls for each packet, and those hold Python's lock. In the front process,
all recordings together would get one core. The helper opens nothing: it asks us for the bytes.
"""

import io
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, BinaryIO, NamedTuple

from asr_server.audio.decode import FileReader
from asr_server.audio.headerless import Headerless
from asr_server.audio.pace import TURN_SECONDS, Pace
from asr_server.audio.tracks import TrackWish
from asr_server.audio.window import Samples
from asr_server.errors import AsrError, TranscriptionFailed
from asr_server.system import portable
from asr_server.system.machine import usable_cores
from asr_server.transcript import SAMPLE_RATE, AudioLimits

SMALLEST_BYTES = 8 * 2**20  # decoding less takes about as long as starting a process
BUFFER_BYTES = 2**18
BLOCKS_AHEAD = 8

_helpers = threading.Semaphore(usable_cores() - 1)  # one core is the front process's


class _Read(NamedTuple):
    start: int
    size: int


class _Block(NamedTuple):
    samples: Samples
    channel_names: list[str]


class _End(NamedTuple):
    warnings: list[str]
    cpu_seconds: float


class _Unreadable(Exception):
    """The file has failed, and not the pipe."""


def open_reader(
    file: BinaryIO, wish: TrackWish, pace: Pace, limits: AudioLimits
) -> "FileReader | HelperReader":
    """A helper's reader where that is worth it, and a core is free."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    is_raw = isinstance(file, Headerless) or file.read(12)[8:] == b"WAVE"
    if size >= SMALLEST_BYTES and not is_raw and _helpers.acquire(blocking=False):
        try:
            return HelperReader(file, size, wish, pace, limits)
        except (OSError, RuntimeError):  # no process or thread can be started
            _helpers.release()
    return FileReader(file, wish, pace, limits)


class HelperReader:
    """The same as a `FileReader` to its caller. Always follow with `close`."""

    def __init__(
        self, file: BinaryIO, size: int, wish: TrackWish, pace: Pace, limits: AudioLimits
    ) -> None:
        self._file, self._pace = file, pace
        self._found: queue.Queue[_Block | _End | Exception] = queue.Queue(BLOCKS_AHEAD)
        self.channel_names: list[str] = []
        self.samples = 0
        self.warnings: list[str] = []
        # Detached, so that Ctrl-C leaves it to the server's draining. It ends when its pipes close.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=2**20,  # a whole block, or the two would wake each other for its parts
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            **portable.DETACHED,
        )
        self._serving = threading.Thread(target=self._serve, args=(size, wish, limits), daemon=True)
        try:
            self._serving.start()
        except RuntimeError:
            self._process.communicate()  # it ends, since it is given no task
            raise

    def blocks(self) -> Iterator[Samples]:
        while self._pace.goes_on():
            with suppress(queue.Empty):
                match self._found.get(timeout=TURN_SECONDS):
                    case _Block(block, names):
                        self.channel_names, self.samples = names, self.samples + block.shape[1]
                        self._pace.earn(block.shape[1] / SAMPLE_RATE * max(1, len(block) / 2))
                        yield block
                    case _End(warnings, cpu_seconds):
                        self.warnings = warnings
                        self._pace.seconds += cpu_seconds
                        return
                    case error:
                        raise error

    def close(self) -> None:
        self._process.kill()
        while self._serving.is_alive():  # it may be waiting for room in the queue
            with suppress(queue.Empty):
                self._found.get_nowait()
            self._serving.join(0.001)
        self._process.wait()
        _helpers.release()

    def _serve(self, *task: object) -> None:
        requests, answers = self._process.stdout, self._process.stdin
        assert requests and answers
        try:
            with requests, answers:
                _send(task, answers)
                while isinstance(message := pickle.load(requests), _Read | _Block):
                    if isinstance(message, _Block):
                        self._found.put(message)
                    else:
                        _send(self._bytes_for(message), answers)
        except _Unreadable as failure:
            message = failure.__cause__
        except (EOFError, OSError, pickle.UnpicklingError):
            message = TranscriptionFailed(
                "The process that decodes the file has died. Try again, or convert it to WAV."
            )
        self._found.put(message)

    def _bytes_for(self, wanted: _Read) -> bytes:
        try:
            self._file.seek(wanted.start)
            return self._file.read(wanted.size)
        except Exception as error:
            raise _Unreadable from error


class _AskedFile(io.RawIOBase):
    """In the helper: the front process's file."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        _send(_Read(self._position, len(buffer)), sys.stdout.buffer)
        data = pickle.load(sys.stdin.buffer)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _decode() -> None:
    size, wish, limits = pickle.load(sys.stdin.buffer)
    pace, out = Pace(limits.reading_cost), sys.stdout.buffer
    try:
        with pace.turn():
            file = io.BufferedReader(_AskedFile(size), BUFFER_BYTES)
            reader = FileReader(file, wish, pace, limits)
            for block in reader.blocks():
                _send(_Block(block, reader.channel_names), out)
    except AsrError as error:
        _send(error, out)
    else:
        _send(_End(reader.warnings, pace.seconds), out)


if __name__ == "__main__":
    from asr_server.audio import helper  # or the messages would be pickled as __main__'s

    with suppress(OSError, EOFError):
        helper._decode()
