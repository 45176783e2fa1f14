"""Headerless 16 kHz mono 16-bit audio, shown as a WAV file with no copy of it."""

import io
import struct
from typing import Any, BinaryIO

from asr_server.transcript import SAMPLE_RATE

_UNKNOWN_SIZE = 0xFFFF_FFFF
_HEADER = struct.pack(
    "<4sI8sIHHIIHH4sI",
    *(b"RIFF", _UNKNOWN_SIZE, b"WAVEfmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16),
    *(b"data", _UNKNOWN_SIZE),
)


def with_header(file: BinaryIO) -> BinaryIO:
    """A file that has one already is left as it is."""
    file.seek(0)
    head = file.read(12)
    return file if head[:4] + head[8:] == b"RIFFWAVE" else io.BufferedReader(_Wav(file))


class _Wav(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position = file, 0
        self._size = len(_HEADER) + file.seek(0, io.SEEK_END) // 2 * 2

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._position))
        if not (data := _HEADER[self._position :][:count]):
            self._file.seek(self._position - len(_HEADER))
            data = self._file.read(count)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
