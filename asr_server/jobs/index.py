"""A transcript's segments in small blocks, so that an edit need read only those that it changes.

The file is a cache. It is made again from the transcript if it is missing or damaged.
"""

import os
import secrets
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from asr_server.errors import InvalidOption
from asr_server.transcript import Segment, Transcript
from asr_server.transcripts.formats import stored

BLOCK_SEGMENTS = 16


class NoIndex(Exception):
    pass


def write_index(file: Path, transcript: Transcript) -> None:
    """Write the transcript's index.

    Each block is a stored transcript of its own. On a full disk, no file is made.
    """
    pending = file.with_name(f".{secrets.token_hex(8)}.part")
    with suppress(OSError):
        with ZipFile(pending, "w", ZIP_DEFLATED, compresslevel=1) as blocks:
            blocks.comment = str(len(transcript.segments)).encode()
            for start in range(0, len(transcript.segments), BLOCK_SEGMENTS):
                own = transcript.segments[start : start + BLOCK_SEGMENTS]
                block = replace(transcript, segments=own, warnings=())
                blocks.writestr(str(start // BLOCK_SEGMENTS), stored.written(block))
        os.replace(pending, file)
    pending.unlink(missing_ok=True)


def is_intact(file: Path) -> bool:
    with suppress(OSError, BadZipFile, zlib.error, EOFError, RuntimeError), ZipFile(file) as blocks:
        return blocks.testzip() is None
    return False


def read_index(file: Path, numbers: set[int]) -> tuple[dict[int, Segment], int]:
    """Read the segments with these numbers, where they exist, and the recording's duration."""
    segments: dict[int, Segment] = {}
    duration = 0
    try:
        with ZipFile(file) as blocks:
            count = int(blocks.comment)
            # Any block has the duration. An added segment is in none.
            for block in {n // BLOCK_SEGMENTS for n in numbers if 0 <= n < count} or {0}:
                part = stored.read(blocks.read(str(block)))
                segments.update(enumerate(part.segments, block * BLOCK_SEGMENTS))
                duration = part.duration
    except (OSError, BadZipFile, zlib.error, ValueError, KeyError, EOFError, InvalidOption):
        raise NoIndex from None
    except RuntimeError:  # a damaged header can claim a password or an unknown compression
        raise NoIndex from None
    return segments, duration
