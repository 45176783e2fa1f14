"""Read a text file, however an editor or a spreadsheet saved it."""

import io
import re
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

_WESTERN = ["utf_8", "utf_16", "cp1252"]
# Windows-1251, Big5 and Korean are left out: Western and GBK files would be mistaken for them.
_EAST_ASIAN = ["gb18030", "cp932"]
# Without such a run of bytes, "Köln" is valid GBK too, and the library often prefers that.
_EAST_ASIAN_WORD = re.compile(rb"[\x80-\xff]{3}")


class TextFile(NamedTuple):
    text: str  # with "\n" for every line end
    encoding: str


def read_text_file(file: Path, east_asian: bool = False) -> TextFile:
    """Raises OSError, whose `strerror` gives the cause."""
    return decode_text(file.read_bytes(), east_asian)


def decode_text(data: bytes, east_asian: bool = False) -> TextFile:
    encodings = _WESTERN + _EAST_ASIAN * bool(east_asian and _EAST_ASIAN_WORD.search(data))
    # The library ranks by how natural the text looks, which paths and symbols are not. So nothing
    # is rejected for that, and valid UTF-8 wins, since other encodings hardly ever form it.
    matches = from_bytes(data, cp_isolation=encodings, threshold=100)
    found = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if found is None:
        raise OSError(0, "its encoding is not known, so save it as UTF-8")
    return TextFile(io.StringIO(str(found), newline=None).read(), found.encoding)
