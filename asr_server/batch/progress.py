"""Progress in audio time, on standard error: a bar on a terminal, and plain lines elsewhere."""

import os
import sys
import time
from collections.abc import Iterable
from typing import Any

from asr_server.batch.inputs import Item

LINE_EVERY_SECONDS = 30


def clock(seconds: float) -> str:
    whole = round(seconds)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"


class Progress:
    def __init__(self, count: int, quiet: bool) -> None:
        """`quiet` leaves out the plain lines, for a run of one file."""
        self._count, self._quiet = count, quiet
        self._lengths: dict[Item, float] = {}
        self._reached: dict[Item, float] = {}  # of files in flight
        self._total = 0.0
        self._bar: Any = None
        self._closed = False
        self.finished = 0
        self.audio_seconds = 0.0  # of finished files
        self._started = self._last_line = time.monotonic()

    def measure(self, items: Iterable[Item]) -> None:
        """Read the lengths from the files' headers. Blocks, so runs while the model loads."""
        from asr_server.audio.length import header_seconds

        for item in items:
            if self._closed:
                return
            try:
                with item.open() as file:
                    self._lengths[item] = header_seconds(file) or 0
            except OSError:
                continue  # reported in its turn
            self._total += self._lengths[item]

    def start(self) -> None:
        self._started = self._last_line = time.monotonic()
        if sys.stderr.isatty():
            from tqdm import tqdm

            layout = "{percentage:3.0f}%|{bar}| {desc}"
            sized = all(os.get_terminal_size(sys.stderr.fileno()))  # or tqdm would draw nothing
            self._bar = tqdm(
                total=1, bar_format=layout, leave=False, dynamic_ncols=sized, ncols=79, nrows=24
            )
        self._show()

    def reached(self, item: Item, seconds: float) -> None:
        self._reached[item] = seconds
        self._show()
        if not self._bar and time.monotonic() > self._last_line + LINE_EVERY_SECONDS:
            self.say(self._status())

    def finish(self, item: Item, seconds: float | None) -> None:
        """Count a file as done. `seconds` is None if it failed."""
        self.finished += 1
        self.audio_seconds += seconds or 0
        self._total += (seconds or 0) - self._lengths.pop(item, 0)
        self._reached.pop(item, None)
        self._show()
        if not self._bar and not self._quiet and seconds is not None:
            self.say(f"{self._status()}: {item.label}")

    @property
    def speed(self) -> float:
        return self._done / max(1e-3, time.monotonic() - self._started)

    def say(self, line: str, result: bool = False) -> None:
        if self._bar:
            self._bar.clear()
        print(line, file=sys.stdout if result else sys.stderr, flush=True)
        self._last_line = time.monotonic()
        self._show()

    def close(self) -> None:
        self._closed = True
        if self._bar:
            self._bar.close()
        self._bar = None

    @property
    def _done(self) -> float:
        return self.audio_seconds + sum(self._reached.values())

    def _status(self) -> str:
        total = max(self._total, self._done)
        status = f"{self.finished}/{self._count} files, {clock(self._done)} of {clock(total)}"
        if not self._done:
            return status
        return f"{status}, {self.speed:.1f}x, {clock((total - self._done) / self.speed)} left"

    def _show(self) -> None:
        if self._bar:
            self._bar.n = self._done / max(1, self._total, self._done)
            self._bar.set_description_str(self._status())
