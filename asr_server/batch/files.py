"""Tell whether a file has changed, and write one so that it is whole or absent."""

import hashlib
import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import BinaryIO, cast


def digest_of(path: str) -> str | None:
    """The file's SHA-256, or None where there is no such file."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(0, f"{path} is not a regular file")
        with open(path, "rb", buffering=0) as file:
            return digest_of_stream(file)
    except FileNotFoundError:
        return None


def digest_of_stream(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()


@contextmanager
def writing(files: Mapping[str, Iterable[str | bytes]]) -> Iterator[list[str]]:
    """Write each path's pieces under a hidden name, and give the files' digests.

    The files get their own names when the block ends with no error. The next run replaces any
    that a kill left behind.
    """
    hidden = {path: _hidden_name(path) for path in files}
    try:
        yield [_write(hidden[path], pieces) for path, pieces in files.items()]
        for path in files:
            os.replace(hidden[path], path)
    finally:
        for path in hidden.values():
            with suppress(OSError):
                os.unlink(path)


def write(files: Mapping[str, Iterable[str | bytes]]) -> None:
    with writing(files):
        pass


def _hidden_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.part")


def _write(path: str, pieces: Iterable[str | bytes]) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with suppress(OSError):
        os.unlink(path)
    with open(path, "xb") as file:
        for piece in pieces:  # the text may hold a name that is not UTF-8
            file.write(
                piece if isinstance(piece, bytes) else piece.encode(errors="backslashreplace")
            )
        file.flush()
        os.fsync(file.fileno())
    with open(path, "rb") as written:
        return digest_of_stream(written)


def folded(name: str) -> str:
    """The name as a file system that ignores case sees it. The files may be copied to one."""
    return unicodedata.normalize("NFC", name).casefold()
