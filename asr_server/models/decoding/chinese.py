"""Put Chinese into one script. Models change between the two, and follow that of their hints."""

from functools import cache
from typing import Literal

from opencc import OpenCC

Script = Literal["Hans", "Hant"]

_converter = cache(OpenCC)


def in_script(text: str, script: Script) -> str:
    """The result has one character for each of `text`, so words keep their tokens."""
    converter = _converter("t2s" if script == "Hans" else "s2tw")
    converted: str = converter.convert(text)
    changed = (old for old, new in zip(text, converted, strict=False) if old != new)
    if script == "Hant" and all(map(_is_common_in_traditional, changed)):
        return text  # it is Traditional already, and converting would misspell names such as 范
    if len(converted) == len(text):
        return converted
    return "".join(converter.convert(character)[:1] or character for character in text)


def _is_common_in_traditional(character: str) -> bool:
    """Big5 lists the 5,401 frequent characters first."""
    return b"\xa4\x40" <= character.encode("big5", "ignore") <= b"\xc6\x7e"
