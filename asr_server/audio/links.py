"""Find the links of a chained file: whole recordings that were joined end to end.

FFmpeg reads only the first link of most formats, or reports the join as damage.
"""

import io
import re
import struct
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import BinaryIO

from asr_server.audio.pace import PacedFile

MOST_LINKS = 10_000  # the last one takes the rest of the file
_CHUNK = 2**20
_OGG_FIRST_PAGE = b"OggS\0\2"
_MATROSKA = b"\x1a\x45\xdf\xa3"
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_ID3 = re.compile(rb"ID3[\2-\4]\0.[\0-\x7f]{4}", re.DOTALL)


class Link:
    """A range of a file's bytes, as a file. It has no name, so its content gives its format."""

    def __init__(self, file: BinaryIO | PacedFile, start: int, end: int) -> None:
        self._file, self._start, self._position = file, start, 0
        self.size = end - start

    def read(self, count: int) -> bytes:
        data = self.at(self._position, count)
        self._position += len(data)
        return data

    def at(self, position: int, count: int) -> bytes:
        if not 0 <= position < self.size:
            return b""
        self._file.seek(self._start + position)
        return self._file.read(min(count, self.size - position))

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_CUR: self._position, io.SEEK_END: self.size}.get(whence, 0)
        if not 0 <= position < 2**63:  # a damaged index can hold any offset
            return -1
        self._position = position
        return position


def links_of(file: PacedFile) -> list[Link]:
    """The recordings that a file holds, end to end. Even an empty file has one."""
    whole = Link(file, 0, file.seek(0, io.SEEK_END))
    starts = sorted({0, *islice(_later_starts(whole), MOST_LINKS)})
    spans = pairwise([*starts, whole.size])
    return [Link(file, start, end - _ape_size(Link(file, start, end))) for start, end in spans]


def id3_size(head: bytes) -> int:
    """The bytes of the ID3 tag that `head` starts with, or 0."""
    if not _ID3.match(head):
        return 0
    return 10 + sum(byte << 7 * (3 - place) for place, byte in enumerate(head[6:10]))


def matroska_number(data: bytes) -> tuple[int, int]:
    """The width in bytes and the value of the Matroska number that `data` starts with."""
    width = 9 - int.from_bytes(data[:1]).bit_length()
    return width, int.from_bytes(data[:width]) & (2 ** (7 * width) - 1)


def _ape_size(link: Link) -> int:
    """The bytes of a closing APE tag, with any ID3v1 tag after it. It would decode as damage."""
    for after in (0, 128):
        footer = link.at(link.size - after - 32, 32)
        if footer.startswith(b"APETAGEX"):
            size = after + int.from_bytes(footer[12:16], "little")
            if footer[23] >> 7:  # it has a header too
                size += 32
            return size if size < link.size else 0
    return 0


def _later_starts(file: Link) -> Iterator[int]:
    head = file.at(id3_size(file.at(0, 10)), 12)
    if head.startswith(b"OggS"):
        return _ogg_starts(file)
    if head.startswith(b"fLaC"):  # followed by the header of its first block, which has 34 bytes
        signs = (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")
        return (at for sign in signs for at in _find(file, sign) if at > id3_size(file.at(0, 10)))
    if _MP3_FRAME.match(head):
        return _mp3_starts(file)
    if head[4:8] == b"ftyp":
        return _by_stated_size(file, _mp4_end)
    if head.startswith(_MATROSKA):
        return _by_stated_size(file, _matroska_end)
    return _by_stated_size(file, _iff_end)


def _find(file: Link, sign: bytes) -> Iterator[int]:
    for start in range(0, file.size, _CHUNK):
        chunk, at = file.at(start, _CHUNK + len(sign) - 1), -1
        while (at := chunk.find(sign, at + 1)) >= 0 and file.at(start + at, 1):  # or it has stopped
            yield start + at


def _ogg_starts(file: Link) -> Iterator[int]:
    """Where an Ogg file's links start: at each run of its streams' first pages."""
    last_end = -1
    for start in _find(file, _OGG_FIRST_PAGE):
        if start != last_end:
            yield start
        page = file.at(start, 27 + 255).ljust(27, b"\0")
        last_end = start + 27 + page[26] + sum(page[27 : 27 + page[26]])


def _mp3_starts(file: Link) -> Iterator[int]:
    """Where an MP3's links start: at an ID3 tag, or the empty frame that states a length."""
    after_tags = {0}
    for start in _find(file, b"ID3"):
        head = file.at(start, 64)
        end = start + id3_size(head)
        # A recorded web stream has a tag with a timestamp every few seconds, and is one link.
        if _MP3_FRAME.match(file.at(end, 2)) and b"com.apple.streaming" not in head:
            after_tags.add(end)
            yield start
    for sign in (b"Xing", b"Info"):
        for at in _find(file, b"\0" * 9 + sign):
            for start in (at - 4, at - 12, at - 27):  # by the size of the frame's side information
                if _MP3_FRAME.match(file.at(start, 2)) and start not in after_tags:
                    yield start


def _by_stated_size(file: Link, end_of: Callable[[Link, int], int | None]) -> Iterator[int]:
    start = 0
    while (end := end_of(file, start)) and start < end < file.size:
        yield (start := end)


def _mp4_end(file: Link, start: int) -> int | None:
    """Where an MP4 ends: before another file's `ftyp`, or before anything that is no box."""
    at, has_index = start, False
    while at < file.size:
        if file.at(at, 3) == b"TAG":  # an ID3v1 tag, which some taggers add to any file
            at += 128
            continue
        size, kind, large_size = struct.unpack(">I4sQ", file.at(at, 16).ljust(16, b"\0"))
        if (at > start and _starts_file(file, at)) or not re.fullmatch(rb"[ -~\xa9]{4}", kind):
            # In a damaged file with fragments, FFmpeg can find the next one by itself.
            return (
                at if has_index and (kind == b"ftyp" or not _has_fragments(file, start)) else None
            )
        size, has_index = large_size if size == 1 else size, has_index or kind == b"moov"
        if size < 8:
            break
        at += size
    return None


def _has_fragments(file: Link, start: int) -> bool:
    return b"mvex" in file.at(start, 65_536)


def _matroska_end(file: Link, start: int) -> int | None:
    """Where a Matroska file's segment ends. A live recorder states no size for it."""
    at = start
    for element in (_MATROSKA, b"\x18\x53\x80\x67"):
        header = file.at(at, 12)
        if len(header) < 12 or not header.startswith(element):
            return None
        at += 4 + sum(matroska_number(header[4:]))
    return at if _starts_file(file, at) else None


def _iff_end(file: Link, start: int) -> int | None:
    """Where a WAV or AIFF file ends. They state their size in opposite byte orders."""
    header = file.at(start, 8)
    end = start + 8 + int.from_bytes(header[4:], "little" if header[:4] == b"RIFF" else "big")
    return end if header[:4] in (b"RIFF", b"FORM") and _starts_file(file, end) else None


def _starts_file(file: Link, at: int) -> bool:
    tag = id3_size(file.at(at, 10))
    head = file.at(at + tag, 8)
    is_mp3 = bool(tag and _MP3_FRAME.match(head))
    return (
        is_mp3 or head[:4] in (b"OggS", b"fLaC", b"RIFF", b"FORM", _MATROSKA) or head[4:] == b"ftyp"
    )
