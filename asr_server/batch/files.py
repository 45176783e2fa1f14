"""Tell whether a file has changed, and write one so that it is whole or absent."""

import hashlib
import os
import stat
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedReader
from typing import BinaryIO, cast


def digest_of(path: str) -> str | None:
    """None where there is no such file."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(0, f"{path} is not a regular file")
        with open(path, "rb", buffering=0) as file:
            return digest_of_stream(file)
    except FileNotFoundError:
        return None


def digest_of_stream(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


def stamp_of(path: str) -> list[int]:
    """With the ctime, since a program can put the mtime back."""
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class PendingFile:
    """Text under a hidden name until it is published. The next run replaces any leftover."""

    def __init__(self, path: str, pieces: Iterable[str | bytes]) -> None:
        folder, name = os.path.split(path)
        tag = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
        self._path, self._pending = path, os.path.join(folder, f".{tag}.part")
        digest = hashlib.sha256()
        os.makedirs(folder, exist_ok=True)
        self.discard()
        try:
            with open(self._pending, "xb") as file:
                for piece in pieces:
                    # The text may hold a name that is not UTF-8.
                    data = (
                        piece
                        if isinstance(piece, bytes)
                        else piece.encode(errors="backslashreplace")
                    )
                    file.write(data)
                    digest.update(data)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self.discard()
            raise
        self.sha256 = digest.hexdigest()

    def publish(self) -> None:
        os.replace(self._pending, self._path)

    def discard(self) -> None:
        with suppress(OSError):
            os.unlink(self._pending)


def folded(name: str) -> str:
    """As a file system that ignores case sees it: the files may be copied to one."""
    return unicodedata.normalize("NFC", name).casefold()
