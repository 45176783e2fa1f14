"""Whether a video has subtitles in a language already, beside it or inside it."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from asr_server.batch.files import folded
from asr_server.batch.inputs import Item
from asr_server.errors import AsrError
from asr_server.languages import NAMES, language_code

_SUFFIXES = ("srt", "vtt", "ass", "ssa", "sub", "idx", "sup", "smi", "sami", "mks")
_PARTIAL = {"forced", "foreign"}  # these cover only the lines in other languages
_MARKS = {"default", "sdh", "cc"}


def is_subtitled(item: Item, language: str, is_ours: Callable[[str], bool]) -> bool:
    """`is_ours` takes a file's name. Those do not count, or new options would never apply."""
    folder, name = os.path.split(os.path.abspath(item.path))
    stem = folded(os.path.splitext(name)[0])
    for other in _names_in(folder):
        *tags, suffix = folded(other).removeprefix(f"{stem}.").split(".")
        if folded(other).startswith(f"{stem}.") and suffix in _SUFFIXES and not _PARTIAL & {*tags}:
            # In Film.en.hi.srt, "hi" is for the hard of hearing, and is not Hindi.
            spoken = next(filter(None, (_code(tag) for tag in tags if tag not in _MARKS)), None)
            if spoken == language and not is_ours(other):
                return True
    return language in _embedded(item)


def _embedded(item: Item) -> list[str | None]:
    from av.stream import Disposition

    from asr_server.audio.length import opened

    with suppress(AsrError), item.open() as file, opened(file) as container:
        streams = container.streams.subtitles
        return [_code(s.language or "") for s in streams if not s.disposition & Disposition.forced]
    return []


def _code(tag: str) -> str | None:
    with suppress(AsrError):
        code = language_code(tag)
        return code if code in NAMES else None
    return None


@lru_cache(1)  # files come folder by folder
def _names_in(folder: str) -> list[str]:
    return os.listdir(folder)
