"""Read a text file, however an editor or a spreadsheet saved it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

WESTERN = ("utf_8", "utf_16", "cp1252")
# Windows-1251 and Big5 are left out: short Western and GBK files would be mistaken for them.
WITH_EAST_ASIAN = (*WESTERN, "gb18030", "cp932", "cp949")


class TextFile(NamedTuple):
    text: str  # with "\n" for every line end
    encoding: str


def read_text_file(file: Path, encodings: Sequence[str] = WESTERN) -> TextFile:
    """Raises OSError, whose `strerror` gives the cause."""
    # The library ranks by how natural the text looks, which paths and symbols are not. So nothing
    # is rejected for that, and valid UTF-8 wins, since other encodings hardly ever form it.
    matches = from_bytes(file.read_bytes(), cp_isolation=list(encodings), threshold=100)
    found = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if found is None:
        raise OSError(0, "its encoding is not known, so save it as UTF-8")
    return TextFile(io.StringIO(str(found), newline=None).read(), found.encoding)
