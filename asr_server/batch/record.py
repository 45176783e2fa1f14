"""What earlier runs wrote into a folder. docs/batch.md describes the format.

Lines are only ever added, and a file's line goes in before its outputs are renamed into place.
So whenever a run is cut off, every output on disk is known to be ours.
"""

import fcntl
import json
import os
import threading
from collections import defaultdict
from contextlib import suppress

from pydantic import BaseModel

from asr_server.batch.inputs import RECORD_NAME
from asr_server.errors import InvalidOption

FORMAT_VERSION = 1


class Output(BaseModel):
    file: str  # relative to the record's folder
    sha256: str
    style: str  # the options that shape this format alone, such as the subtitle width


class Entry(BaseModel):
    source: str  # relative to the record's folder
    stem: str  # of its outputs' names
    stamp: list[int] = []  # size, mtime and ctime: while they hold, the content is not read again
    sha256: str = ""
    recipe: str = ""  # a digest of the model and the options
    default_recipe: str | None = None  # the same for any default model, if none was named
    language: str | None = None
    duration: float = 0
    warnings: list[str] = []
    is_silent: bool = False  # nobody speaks in it
    outputs: dict[str, Output] = {}  # by format


class Record:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = os.path.join(folder, RECORD_NAME)
        self.entries: dict[str, Entry] = {}  # the latest for each source
        self.by_recipe: dict[tuple[str, str], Entry] = {}  # and for each way it was transcribed
        self._written: dict[str, set[str]] = defaultdict(set)  # every digest that a file has had
        self._adding = threading.Lock()
        try:
            with open(self.path, "rb") as lines:
                self._check_version(lines.readline())
                for line in lines:
                    with suppress(ValueError, RecursionError):  # a line that was cut off
                        self._note(Entry.model_validate(json.loads(line)))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise InvalidOption(f"Cannot read {self.path}: {error.strerror}.") from None

    def wrote(self, file: str, sha256: str) -> bool:
        return sha256 in self._written.get(file, ())

    def add(self, entry: Entry, durable: bool = True) -> None:
        line = json.dumps(entry.model_dump()).encode() + b"\n"
        with self._adding, open(self.path, "ab+") as file:
            size = file.tell()
            if size < len(_HEADER):
                file.truncate(0)
                line = _HEADER + line
            elif os.pread(file.fileno(), 1, size - 1) != b"\n":
                line = b"\n" + line
            file.write(line)
            file.flush()
            if durable:
                os.fsync(file.fileno())
            self._note(entry)

    def _note(self, entry: Entry) -> None:
        self.entries.pop(entry.source, None)  # so that they stay in the order of their last use
        self.entries[entry.source] = entry
        for recipe in filter(None, [entry.recipe, entry.default_recipe]):
            self.by_recipe[entry.source, recipe] = entry
        for output in entry.outputs.values():
            self._written[output.file].add(output.sha256)

    def _check_version(self, line: bytes) -> None:
        if _HEADER.startswith(line):
            return
        try:
            version = json.loads(line)["format_version"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InvalidOption(
                f"{self.path} is damaged. Delete it, and run with --overwrite to redo its files."
            ) from None
        if version != FORMAT_VERSION:
            raise InvalidOption(
                f"{self.path} has format version {version}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade asr-server, or write to another folder."
            )


_HEADER = json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n"


def lock_folder(folder: str) -> None:
    """Make the folder, and keep other runs out of it until this process ends.

    The folder itself is locked. A lock file would be left behind among the user's recordings.
    """
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InvalidOption(
            f"Cannot write to {folder}: {error.strerror}. Choose another."
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InvalidOption(f"Another run is writing to {folder}. Wait for it to end.") from None
    except OSError:  # a network file system with no locks
        pass
