"""What earlier runs wrote into a folder. docs/batch.md describes the format.

Lines are only ever added, and a file's line goes in before its outputs are renamed into place.
So whenever a run is cut off, every output on disk is known to be ours.
"""

import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel

from asr_server.batch.files import digest_of
from asr_server.batch.inputs import RECORD_NAME
from asr_server.errors import InvalidOption
from asr_server.system import portable

FORMAT_VERSION = 1
# In an output's style, before the digest of the corrected JSON that it was made from.
FROM_EDIT = " from the edit "
EMPTY = hashlib.sha256().hexdigest()


class Output(BaseModel):
    file: str  # relative to the record's folder
    sha256: str
    style: str  # the options that shape this format alone, such as the subtitle width


class Entry(BaseModel):
    """A line of the record: one transcription of one recording, and the files made from it."""

    source: str  # relative to the record's folder
    stem: str  # of its outputs' names
    stamp: list[int] = []  # size, mtime and ctime: while they hold, the content is not read again
    sha256: str = ""
    recipe: str = ""  # a digest of the model and the options
    default_recipe: str | None = None  # the same for any default model, if none was named
    unnamed_recipe: str | None = None  # the same with no voice samples, where there are speakers
    task: Literal["transcribe", "translate"] | None = None  # older lines lack it
    language: str | None = None  # of the speech
    traditional: bool = False  # Chinese was asked for in Traditional characters
    duration: float = 0
    warnings: list[str] = []
    is_silent: bool = False  # nobody speaks in it
    outputs: dict[str, Output] = {}  # by format

    @property
    def is_corrected(self) -> bool:
        """Whether any output was made from a JSON that someone had edited."""
        return any(FROM_EDIT in output.style for output in self.outputs.values())

    @property
    def files(self) -> list[str]:
        return [output.file for output in self.outputs.values()]

    def but(self, **changes: Any) -> "Entry":
        return self.model_copy(update=changes)

    def with_files(self, names: Mapping[str, str]) -> "Entry":
        """This entry with new names for its files. Those that get none are left out."""
        outputs = {
            kind: output.model_copy(update={"file": names[output.file]})
            for kind, output in self.outputs.items()
            if output.file in names
        }
        return self.but(outputs=outputs)


class Record:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = os.path.join(folder, RECORD_NAME)
        self.entries: dict[str, Entry] = {}  # the latest for each source
        self._results: dict[str, dict[str, Entry]] = defaultdict(dict)  # by source and recipe
        self._writers: dict[str, dict[str, Entry]] = defaultdict(dict)  # by file and its digest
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

    def path_of(self, file: str) -> str:
        return os.path.join(self.folder, file)

    def is_intact(self, output: Output) -> bool:
        """Whether the file is still as it was written."""
        return digest_of(self.path_of(output.file)) == output.sha256

    def wrote(self, file: str, digest: str | None) -> bool:
        return self.writer(file, digest) is not None

    def owns(self, file: str, digest: str | None) -> bool:
        """Whether the file is absent, empty, or as this command wrote it."""
        return digest in (None, EMPTY) or self.wrote(file, digest)

    def writer(self, file: str, digest: str | None) -> Entry | None:
        """The result that gave the file this content."""
        return self._writers.get(file, {}).get(digest or "")

    def last_writer(self, file: str) -> Entry | None:
        """The result that was last written to the file, whatever has become of it since."""
        return next(reversed(self._writers.get(file, {}).values()), None)

    def is_last_writer(self, entry: Entry, kind: str) -> bool:
        """Whether the entry has an output in this format, and no other text has replaced it."""
        if not (output := entry.outputs.get(kind)):
            return False
        return next(reversed(self._writers.get(output.file, {})), None) == output.sha256

    def results_of(self, source: str) -> list[Entry]:
        """An entry for each way in which the source was transcribed, with the latest last."""
        return list(self._results.get(source, {}).values())

    def add(self, entry: Entry, durable: bool = True) -> None:
        line = json.dumps(entry.model_dump()).encode() + b"\n"
        with self._adding, open(self.path, "ab+") as file:
            size = file.tell()
            file.seek(max(0, size - 1))  # writes still go to the end
            if size < len(_HEADER):
                file.truncate(0)
                line = _HEADER + line
            elif file.read(1) != b"\n":
                line = b"\n" + line
            file.write(line)
            file.flush()
            if durable:
                os.fsync(file.fileno())
            self._note(entry)

    def _note(self, entry: Entry) -> None:
        _put_last(self.entries, entry.source, entry)
        _put_last(self._results[entry.source], entry.recipe, entry)
        for output in entry.outputs.values():
            _put_last(self._writers[output.file], output.sha256, entry)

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


def _put_last(entries: dict[str, Entry], key: str, entry: Entry) -> None:
    entries.pop(key, None)
    entries[key] = entry


def lock_folder(folder: str) -> None:
    """Make the folder, and keep other runs out of it until this process ends."""
    try:
        os.makedirs(folder, exist_ok=True)
        is_ours = portable.try_lock(folder)
    except OSError as error:
        raise InvalidOption(
            f"Cannot write to {folder}: {error.strerror}. Choose another."
        ) from None
    if not is_ours:
        raise InvalidOption(f"Another run is writing to {folder}. Wait for it to end.")
