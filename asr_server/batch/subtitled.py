"""Whether a video has subtitles in a language already, beside it or inside it."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from asr_server.batch.files import folded
from asr_server.batch.inputs import Item
from asr_server.batch.tags import read_tag, serves
from asr_server.errors import AsrError

_SUFFIXES = ("srt", "vtt", "ass", "ssa", "sub", "idx", "sup", "smi", "sami", "mks")
_FOLDERS = ("subs", "subtitles")  # Plex also looks in these
_PARTIAL = re.compile("forced|foreign|signs", re.IGNORECASE)  # these leave out most of the speech


def is_subtitled(item: Item, tag: str, is_ours: Callable[[str], bool]) -> bool:
    """Whether someone else's subtitles serve. Ours do not, or new options would never apply."""
    if any(serves(found, tag) and not is_ours(path) for path, found in _beside(item)):
        return True
    return any(serves(found, tag) for found in _embedded(item))


def _beside(item: Item) -> Iterator[tuple[str, str]]:
    """The path and the tag of each file with full subtitles."""
    folder, name = os.path.split(os.path.abspath(item.path))
    prefix = folded(os.path.splitext(name)[0]) + "."
    for other, path in _subtitle_files(folder):
        labels = other.removeprefix(prefix)
        if other.startswith(prefix) and not _PARTIAL.search(labels):
            tags = list(filter(None, map(read_tag, labels.split(".")[:-1])))
            # In Film.en.hi.srt, "hi" is for the hard of hearing, and is not Hindi.
            if tags := [tag for tag in tags if tag != "hi"] or tags:
                yield path, tags[-1]


def _embedded(item: Item) -> Iterator[str]:
    """The tag of each track with full subtitles."""
    from av.stream import Disposition

    from asr_server.audio.length import opened

    with suppress(AsrError), item.open() as file, opened(file) as container:
        for stream in container.streams.subtitles:
            title = stream.metadata.get("title") or stream.metadata.get("name") or ""
            is_partial = stream.disposition & Disposition.forced or _PARTIAL.search(title)
            if not is_partial and (tag := read_tag(stream.language or "", title)):
                yield tag


@lru_cache(1)  # files come folder by folder
def _subtitle_files(folder: str) -> list[tuple[str, str]]:
    """The folded name and the path of each subtitle file for the folder's videos."""
    entries = list(os.scandir(folder))
    for inner in [entry for entry in entries if folded(entry.name) in _FOLDERS]:
        with suppress(OSError):
            entries += os.scandir(inner)
    named = ((folded(entry.name), entry.path) for entry in entries)
    return [(name, path) for name, path in named if name.rpartition(".")[2] in _SUFFIXES]
