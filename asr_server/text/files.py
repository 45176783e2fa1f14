"""Read a text file, however an editor or a spreadsheet saved it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import chardet

# For settings, keys and JSON, which hold too little prose to tell one code page from another.
UNICODE_OR_WESTERN = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


class TextFile(NamedTuple):
    text: str  # with "\n" for every line end
    encoding: str


def read_text_file(file: Path, encodings: Sequence[str] | None = None) -> TextFile:
    """A file's text and encoding. Raises OSError, whose `strerror` gives the cause."""
    return decode_text(file.read_bytes(), encodings)


def decode_text(data: bytes, encodings: Sequence[str] | None = None) -> TextFile:
    """The text in `data`, read in the likeliest of `encodings`, or of all in common use."""
    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        include_encodings=encodings,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
    )
    encoding = found["encoding"] or "utf-8"  # chardet names none for text with control characters
    try:
        return TextFile(io.StringIO(data.decode(encoding), newline=None).read(), encoding)
    except UnicodeError:
        raise OSError(0, "its encoding is not known, so save it as UTF-8") from None
