"""A recording's length, as far as its header tells."""

import os
from typing import BinaryIO

from av.container import InputContainer

from asr_server.audio.container import Container
from asr_server.audio.links import Link
from asr_server.audio.tracks import TrackWish
from asr_server.errors import AsrError

LONG_SECONDS = 120
LONG_BYTES = 500_000  # that long at 32 kbit/s


def opened(file: BinaryIO) -> InputContainer:
    return Container(Link(file, 0, file.seek(0, os.SEEK_END)), TrackWish()).av


def header_seconds(file: BinaryIO) -> float | None:
    """The length that a file's header gives. None if it gives none, or cannot be read."""
    try:
        with opened(file) as container:
            return max(0, container.duration or 0) / 1e6 or None
    except AsrError:
        return None


def is_long(file: BinaryIO, seconds: float | None) -> bool:
    """Whether losing the work on it would matter. `seconds` is from its header."""
    return seconds > LONG_SECONDS if seconds else file.seek(0, os.SEEK_END) > LONG_BYTES
