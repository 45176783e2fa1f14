"""From the command's arguments to a list of recordings."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from asr_server.batch import manifest
from asr_server.batch.files import digest_of_stream, folded
from asr_server.errors import DiskFull, InvalidOption

RECORD_NAME = ".asr-server-record.jsonl"


@dataclass(frozen=True, slots=True)
class Item:
    """One recording of a run."""

    path: str  # as the user wrote it, or as it was found
    language: str = ""
    prompt: str = ""
    reference: str | None = None
    row: str = ""  # where a manifest lists it
    spool: BinaryIO | None = None  # a copy of what came through a pipe

    @property
    def label(self) -> str:
        """The path, made safe to print on one line of a terminal."""
        return self.path if self.path.isprintable() else repr(self.path)

    def open(self) -> BinaryIO:
        file = open(os.dup(self.spool.fileno()) if self.spool else self.path, "rb")  # noqa: SIM115
        file.seek(0)
        return file

    def digest(self) -> str:
        with self.open() as file:
            return digest_of_stream(file)

    def stamp(self) -> list[int]:
        """Its size, mtime and ctime. A program can put the mtime back, but not the ctime."""
        if self.spool:
            return []
        status = os.stat(self.path)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@dataclass
class Inputs:
    items: list[Item] = field(default_factory=list)
    root: str = "."  # the folder whose tree the outputs mirror
    skipped: Counter[str] = field(default_factory=Counter)  # by the reason
    notes: list[str] = field(default_factory=list)
    failures: list[tuple[Item, str]] = field(default_factory=list)  # folders that cannot be read
    exclude: Sequence[str] = ()
    recorded_folders: list[str] = field(default_factory=list)  # those seen to have a record

    def passes_over(self, name: str, path: str) -> bool:
        """Whether --exclude names the file or folder. If so, it is counted as skipped."""
        is_excluded = any(_matches(pattern, name, path) for pattern in self.exclude)
        self.skipped["excluded"] += is_excluded
        return is_excluded


def _matches(pattern: str, name: str, path: str) -> bool:
    """Whether the pattern matches the name, or if it has a slash, the end of the path."""
    # "[1080p]" is far more often a part of a name than a set of characters.
    pattern = folded(pattern).rstrip("/").removeprefix("./").replace("[", "[[]")
    if "/" in pattern:
        return fnmatchcase(f"/{folded(path)}", f"*/{pattern.lstrip('/')}")
    return fnmatchcase(folded(name), pattern)


def collect(
    paths: list[str], manifests: list[Path], exclude: Sequence[str] = (), may_be_empty: bool = False
) -> Inputs:
    found, roots = Inputs(exclude=exclude), []
    manifests = list(manifests)
    for path in dict.fromkeys(paths):
        if path != "-" and not os.path.exists(path):
            raise InvalidOption(f"There is no file or folder {path}. Check the name.")
        if path != "-" and os.path.isdir(path):
            found.items += _walk(path, os.path.realpath(path), found, set())
            roots.append(path)
        elif path == "-" or not os.path.isfile(path):
            found.items.append(Item(path, spool=_spooled(path)))
        elif path.lower().endswith(manifest.SUFFIXES):
            manifests.append(Path(path))
        else:
            if not found.passes_over(os.path.basename(path), path):
                found.items.append(Item(path))
            roots.append(os.path.dirname(path))
    for file in manifests:
        rows, notes = manifest.read_manifest(file)
        kept = (row for row in rows if not found.passes_over(row.path.name, str(row.path)))
        found.items += (Item(str(r.path), r.language, r.prompt, r.reference, r.where) for r in kept)
        holder = Path(_common([str(row.path.parent) for row in rows]))
        roots.append(str(file.parent if holder.is_relative_to(_common([file.parent])) else holder))
        found.notes += notes
    found.root, found.items = _common(roots or ["."]), _once_each(found.items)
    if not (found.items or found.failures or found.skipped["excluded"] or may_be_empty):
        raise InvalidOption(
            f"No audio or video was found in {', '.join(paths)}. Folders are searched by "
            "extension; name a file itself to have it read whatever it is called."
        )
    return found


def _common(folders: Sequence[str | Path]) -> str:
    return os.path.commonpath([os.path.abspath(folder) for folder in folders])


def _walk(folder: str, top: str, found: Inputs, seen: set[str]) -> Iterator[Item]:
    if (real := os.path.realpath(folder)) in seen:  # a link that leads back
        return
    seen.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        found.failures.append((Item(folder), f"The folder cannot be read: {error.strerror}."))
        return
    for entry in entries:
        if entry.name == RECORD_NAME:
            found.recorded_folders.append(folder)
        elif entry.name.startswith("."):
            found.skipped["hidden"] += 1
        elif found.passes_over(entry.name, entry.path):
            pass
        elif os.path.isdir(entry):
            # A link to another part of the tree: its files are found under their own names.
            if not (entry.is_symlink() and Path(entry).resolve().is_relative_to(top)):
                yield from _walk(entry.path, top, found, seen)
        elif os.path.splitext(entry.name)[1].lower() in manifest.MEDIA_SUFFIXES:
            yield Item(entry.path)
        else:
            found.skipped["not audio or video"] += 1


def _once_each(items: list[Item]) -> list[Item]:
    """One item for each file. Manifests come last, so a row replaces a bare mention."""
    unique: dict[str, Item] = {}
    for item in items:
        earlier = unique.get(key := os.path.abspath(item.path))
        if earlier and earlier.row and replace(earlier, row=item.row, path=item.path) != item:
            raise InvalidOption(
                f"{item.row} lists {item.label} again, and differs from {earlier.row}. Keep one."
            )
        unique[key] = item
    return list(unique.values())


def _spooled(path: str) -> BinaryIO:
    """A temporary copy of a pipe, since reading audio needs to seek."""
    if path == "-" and sys.stdin.isatty():
        raise InvalidOption("- reads a recording from standard input. Pipe one in.")
    try:
        spool = TemporaryFile()  # noqa: SIM115
        with sys.stdin.buffer if path == "-" else open(path, "rb") as pipe:
            shutil.copyfileobj(pipe, spool)
        spool.flush()
    except OSError as error:
        raise DiskFull(f"Cannot keep a copy of {path}: {error.strerror}. Check TMPDIR.") from None
    return spool
