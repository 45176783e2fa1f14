"""Rules about text that depend on its script or on how a file was saved."""

import codecs
from collections.abc import Iterable

import regex

# Scripts that put no spaces between words, with their punctuation. Korean does use spaces.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u3000-\u303f\u30fb\u30fc\uff00-\uff65"
)
_UNSPACED_END = regex.compile(rf"[{UNSPACED}]\p{{P}}*$")
_UNSPACED_START = regex.compile(rf"\p{{P}}*[{UNSPACED}]")
_WIDE_PUNCTUATION = "。，、！？；："


def separator(before: str, after: str) -> str:
    """What belongs between two pieces of a transcript: a space, or nothing."""
    if not before or not after or before[-1] in _WIDE_PUNCTUATION:
        return ""
    return "" if _UNSPACED_END.search(before[-8:]) and _UNSPACED_START.match(after) else " "


def join(pieces: Iterable[str]) -> str:
    parts: list[str] = []
    for piece in filter(None, pieces):
        parts += [separator(parts[-1] if parts else "", piece), piece]
    return "".join(parts)


def decode_text_file(data: bytes) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252, any line end."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
