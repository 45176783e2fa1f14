"""Headerless 16 kHz mono 16-bit audio, as Bazarr sends it."""

import io
from typing import Any, BinaryIO


class Headerless(io.BufferedReader):
    """A file of bare samples. Its type tells the reader the format, which its bytes cannot."""


def as_headerless(file: Any) -> BinaryIO:
    """Mark a file as bare samples, unless it has a WAV header after all."""
    file.seek(0)
    head = file.read(12)
    return file if head[:4] + head[8:] == b"RIFFWAVE" else Headerless(file)
