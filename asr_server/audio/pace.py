"""Read recordings in short turns, stop when told, and refuse a file that costs too much.

FFmpeg can spend any time in one call, but all the while it reads the file or yields packets.
Both pass through `Pace.goes_on`.
"""

import io
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from asr_server.errors import TooLarge
from asr_server.system.machine import usable_cores
from asr_server.system.portable import after_fork

TURN_SECONDS = 0.02
MOST_CREDIT = 16  # in seconds of audio, so that a cheap start cannot pay for a costly rest
CREDIT_PER_BYTE = 0.5 / 2**20  # a video's pictures take time, and give no audio
MOST_PASSES = 8  # over the file, that earn credit: an index can point at the same bytes for ever


class _Turns:
    """A semaphore that serves in order. Python's lets the thread that releases it take it again."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._reset()
        after_fork(self._reset)  # the threads that held turns are gone

    def _reset(self) -> None:
        self._free, self._lock = self._count, threading.Lock()
        self._waiting: deque[threading.Event] = deque()

    def take(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(turn := threading.Event())
        turn.wait()

    def give(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


_turns = _Turns(max(2, usable_cores() // 2))


class Pace:
    """The CPU budget for reading one recording. Only `stop` may come from another thread."""

    def __init__(self, most_cost: float = math.inf) -> None:
        """`most_cost` is in seconds of CPU time for each second of audio."""
        self._most_cost = most_cost
        self._credit: float = MOST_CREDIT
        self._turn_ends = math.inf
        self._charged_until = 0.0
        self._is_costly = False
        self.is_stopped = False
        self.seconds = 0.0  # of CPU time so far

    def stop(self) -> None:
        self.is_stopped = True

    def earn(self, audio_seconds: float) -> None:
        self._credit = min(MOST_CREDIT, self._credit + audio_seconds)

    def goes_on(self) -> bool:
        """Whether reading may go on. If this turn is over, it first waits for the next."""
        if time.perf_counter() > self._turn_ends and not self.is_stopped:
            self._end_turn()
            self._start_turn()
        return not self.is_stopped

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._start_turn()
        try:
            yield
        finally:
            self._end_turn()
            if self._is_costly:  # this replaces any error that came from being cut short
                raise TooLarge(
                    "The file takes far longer to read than its length and size warrant, as one "
                    "with tiny packets does. Export it again as WAV or MP3, or raise "
                    "max_reading_cost.",
                    "file",
                )

    def _start_turn(self) -> None:
        _turns.take()
        self._turn_ends = time.perf_counter() + TURN_SECONDS
        self._charged_until = time.thread_time()

    def _end_turn(self) -> None:
        _turns.give()
        spent, self._turn_ends = time.thread_time() - self._charged_until, math.inf
        self.seconds += spent
        self._credit -= spent / self._most_cost
        if self._credit < 0:
            self._is_costly = self.is_stopped = True


class PacedFile:
    """A file that reads as ended once its pace has stopped. No error can pass through FFmpeg."""

    def __init__(self, file: BinaryIO, pace: Pace) -> None:
        self._file, self._pace = file, pace
        self.seek = file.seek
        self._unpaid = MOST_PASSES * file.seek(0, io.SEEK_END)  # bytes

    def read(self, count: int) -> bytes:
        data = self._file.read(count) if self._pace.goes_on() else b""
        self._unpaid -= len(data)
        if self._unpaid > 0:
            self._pace.earn(len(data) * CREDIT_PER_BYTE)
        return data
