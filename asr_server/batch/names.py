"""Settle the name of every output before any is written.

A name that the record has given to a source stays with it, whatever is added later.
"""

import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from asr_server.batch.files import folded
from asr_server.batch.inputs import Inputs, Item
from asr_server.batch.record import Entry, Record

LONGEST_STEM = 230  # bytes; most file systems allow a name 255


@dataclass(frozen=True, slots=True)
class Predecessor:
    """A film that is gone, and whose name a new one takes."""

    source: str
    stem: str  # the new one for its outputs
    files: dict[str, str]  # the new name of each that is as this command wrote it


@dataclass(frozen=True, slots=True)
class Destination:
    """Where one recording's outputs go."""

    record: Record
    source: str  # its name in the record
    stem: str
    earlier: Entry | None
    predecessor: Predecessor | None = None  # until its outputs have been set aside

    def is_unchanged(self, item: Item, entry: Entry) -> bool:
        """Whether the entry was made from the recording as it is now."""
        is_untouched = (item.stamp(), self.source) == (entry.stamp, entry.source)
        return is_untouched or item.digest() == entry.sha256


def settle(inputs: Inputs, output_dir: str | None) -> dict[Item, Destination]:
    """Each recording's destination. With no `output_dir` it is beside the recording."""
    by_folder = defaultdict(list)
    for item in inputs.items:
        by_folder[output_dir or os.path.dirname(os.path.abspath(item.path))].append(item)
    destinations: dict[Item, Destination] = {}
    for folder, items in by_folder.items():
        destinations |= _settle_in(
            Record(folder), items, inputs.root if output_dir else None, inputs.notes
        )
    return destinations


def _settle_in(
    record: Record, items: list[Item], root: str | None, notes: list[str]
) -> dict[Item, Destination]:
    holders = {folded(entry.stem): entry for entry in record.entries.values()}
    taken, destinations, folder = set(holders), {}, os.path.abspath(record.folder)
    # What is piped in is known by its content, or each recording would replace the last one's text.
    sources = {
        item: f"-{item.digest()[:16]}" if item.spool else os.path.relpath(item.path, folder)
        for item in items
    }
    present = set(sources.values())
    for item, source in sources.items():
        earlier = record.entries.get(source)
        if earlier and holders.get(folded(earlier.stem)) is earlier:
            destinations[item] = Destination(record, source, earlier.stem, earlier)
            continue
        for stem in _candidates(item, root):
            holder, predecessor = holders.get(folded(stem)), None
            if holder and holder.source not in present:
                if _has_moved(holder, folder, item):
                    destinations[item] = Destination(
                        record, source, holder.stem, holders.pop(folded(stem))
                    )
                    break
                if root is None and not os.path.lexists(os.path.join(folder, holder.source)):
                    predecessor = _predecessor(record, holder, taken)
                    taken.discard(folded(stem))  # a film that replaces another takes its name
                    del holders[folded(stem)]
                    holder = None
            if holder and holder.source not in present:
                notes.append(
                    f"{item.label} gets another name: the outputs named {holder.stem!r} hold the "
                    f"text of an earlier recording, {holder.source!r}."
                )
            if folded(stem) not in taken:
                taken.add(folded(stem))
                destinations[item] = Destination(record, source, stem, None, predecessor)
                break
    return destinations


def _candidates(item: Item, root: str | None) -> Iterator[str]:
    path = os.path.relpath(item.path, root or os.path.dirname(item.path) or ".")
    folder, name = os.path.split("stdin" if item.spool else path)
    if len(raw := os.fsencode(name)) > LONGEST_STEM:
        name = raw[:200].decode(errors="ignore") + "~" + hashlib.sha256(raw).hexdigest()[:12]
    if root is None:
        yield os.path.splitext(name)[0]  # players look for movie.en.srt
    yield from _numbered(os.path.join(folder, name))


def _numbered(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}~{number}" for number in itertools.count(2)))


def _predecessor(record: Record, holder: Entry, taken: set[str]) -> Predecessor | None:
    """New names for a replaced film's outputs, such as Film~avi.en.srt, which no player offers."""
    files = set()
    for entry in record.results_of(holder.source):
        for output in entry.outputs.values():
            with suppress(OSError):
                if entry.stem == holder.stem and record.is_intact(output):
                    files.add(output.file)
    if not files:
        return None
    stems = _numbered(f"{holder.stem}~{os.path.splitext(holder.source)[1][1:9]}")
    while True:
        stem = next(stems)
        names = {file: stem + file.removeprefix(holder.stem) for file in sorted(files)}
        paths = map(record.path_of, names.values())
        if folded(stem) not in taken and not any(map(os.path.lexists, paths)):
            taken.add(folded(stem))
            return Predecessor(holder.source, stem, names)


def _has_moved(holder: Entry, folder: str, item: Item) -> bool:
    """Whether it is the same recording under a new path, as in an archive mounted elsewhere."""
    old = os.path.normpath(os.path.join(folder, holder.source))
    try:
        if item.spool or os.path.exists(old):
            return not item.spool and os.path.samefile(old, item.path)
        return item.digest() == holder.sha256
    except OSError:
        return False
