"""Keep outputs with their recording, when it is renamed, moved or replaced by another."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from asr_server.batch.files import write
from asr_server.batch.inputs import Item
from asr_server.batch.names import Destination
from asr_server.batch.record import Entry, Record
from asr_server.batch.replacing import Change
from asr_server.errors import InvalidOption

Origin = list[tuple[Record, Entry]]  # an entry for each way in which it was transcribed


def find_moved(destinations: dict[Item, Destination], folders: Iterable[str]) -> dict[Item, Origin]:
    """The earlier results of new recordings, found by content. `folders` have records too."""
    new = [item for item, to in destinations.items() if not to.earlier and not item.spool]
    if not new:
        return {}
    records = {os.path.abspath(to.record.folder): to.record for to in destinations.values()}
    for folder in set(map(os.path.abspath, folders)) - records.keys():
        with suppress(InvalidOption):
            records[folder] = Record(folder)
    by_size: dict[int, Origin] = defaultdict(list)
    for record in records.values():
        for entry in chain(*map(record.results_of, record.entries)):
            by_size[entry.stamp[0] if entry.stamp else -1].append((record, entry))
    moved = {}
    for item in new:
        with suppress(OSError):
            if gone := [pair for pair in by_size[os.path.getsize(item.path)] if _is_gone(*pair)]:
                digest = item.digest()
                same = [(record, entry) for record, entry in gone if entry.sha256 == digest]
                moved[item] = [pair for pair in same if pair[1].source == same[-1][1].source]
    return {item: origin for item, origin in moved.items() if origin}


def adopt(origin: Origin, to: Destination) -> Destination:
    """Copy a moved recording's outputs to its new name, and record them. Nothing is replaced."""
    for record, entry in origin:
        names = {file: to.stem + file.removeprefix(entry.stem) for file in entry.files}
        for old, new in names.items():
            writer = record.last_writer(old)
            if writer and writer.sha256 == entry.sha256:  # else another recording has the name now
                _copy(record.path_of(old), to.record.path_of(new))
        adopted = entry.with_files(names).but(source=to.source, stem=to.stem)
        to.record.add(adopted)
        to = replace(to, earlier=adopted)
    return to


def set_aside(to: Destination, notes: list[str]) -> Destination:
    """Rename the outputs of the film that this one replaces.

    They are recorded under a source of their own, so that the old film can still be found.
    """
    if not (old := to.predecessor):
        return to
    for entry in to.record.results_of(old.source):
        to.record.add(entry.with_files(old.files).but(source=old.stem, stem=old.stem))
    for names in old.files.items():
        notes.append(rename(to.record, *names).done)
    return replace(to, predecessor=None)


def renaming(record: Record, old: str, new: str) -> Change:
    return Change("rename", f"{record.path_of(old)} to {os.path.basename(new)}")


def rename(record: Record, old: str, new: str) -> Change:
    os.rename(record.path_of(old), record.path_of(new))
    return renaming(record, old, new)


def _is_gone(record: Record, entry: Entry) -> bool:
    return not os.path.exists(record.path_of(entry.source))


def _copy(source: str, target: str) -> None:
    if os.path.isfile(source) and not os.path.lexists(target):
        write({target: [Path(source).read_bytes()]})
