"""A recording read once from start to end, in memory that does not grow with its length."""

import threading
from collections.abc import Generator
from contextlib import closing
from typing import BinaryIO

from asr_server.audio.decode import Decoder
from asr_server.audio.mix import downmix, without_offset
from asr_server.audio.windows import WindowCutter
from asr_server.transcript import Options
from asr_server.window import Window


class Recording:
    """`read` blocks, so belongs in a thread. `close` may come from another at any time."""

    def __init__(self, file: BinaryIO, options: Options, window_seconds: float) -> None:
        self._stop = threading.Event()
        self._busy = threading.Lock()
        self._steps = self._read(file, options, window_seconds)
        self.duration = 0  # samples read so far
        self.warnings: list[str] = []

    def read(self) -> list[Window] | None:
        """The windows that a few more seconds of audio complete, or None after the end."""
        with self._busy:
            return next(self._steps, None)

    def close(self) -> None:
        self._stop.set()
        with self._busy:
            self._steps.close()

    def _read(
        self, file: BinaryIO, options: Options, window_seconds: float
    ) -> Generator[list[Window]]:
        cutter = WindowCutter(window_seconds, options.detection)
        with closing(Decoder(file, options.track, self._stop)) as decoder:
            for block in decoder.blocks():
                self.duration = decoder.samples
                yield list(cutter.feed(downmix(without_offset(block), decoder.channel_names)))
            self.warnings += decoder.warnings
            yield list(cutter.finish())
