"""Read a text file, however an editor or a spreadsheet saved it."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import chardet

# For settings, keys and JSON, which hold too little prose to tell one code page from another.
UNICODE_OR_WESTERN = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# chardet's "modern web" leaves out ISO 8859, in which old subtitles still come. DOS and Mac code
# pages stay out, because they win over Windows-1252 on short texts.
USUAL = (
    *UNICODE_OR_WESTERN, "utf-32-le", "utf-32-be", "ascii",
    "cp874", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258",
    "iso8859-2", "iso8859-5", "iso8859-6", "iso8859-7", "iso8859-8", "koi8-r", "koi8-u",
    "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "iso2022_jp_2", "cp949",
)  # fmt: skip


class TextFile(NamedTuple):
    text: str  # with "\n" for every line end
    encoding: str


def read_text_file(file: Path, encodings: Sequence[str] = USUAL) -> TextFile:
    """A file's text and encoding. Raises OSError, whose `strerror` gives the cause."""
    return decode_text(file.read_bytes(), encodings)


def decode_text(data: bytes, encodings: Sequence[str] = USUAL) -> TextFile:
    """The text in `data`, read in the likeliest of `encodings`."""
    found = chardet.detect(
        data,
        include_encodings=encodings,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
    )
    encoding = found["encoding"] or "utf-8"  # chardet names none for text with control characters
    try:
        return TextFile(io.StringIO(data.decode(encoding), newline=None).read(), encoding)
    except UnicodeError:
        kind = found["mime_type"] or ""
        if found["encoding"] or kind in ("", "application/octet-stream"):
            raise OSError(0, "its encoding is not known, so save it as UTF-8") from None
        raise OSError(0, f"it is {kind}, and not text") from None
