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
    if len(converted) == len(text):
        return converted
    return "".join(converter.convert(character)[:1] or character for character in text)
