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

from asr_server.batch.files import digest_of, digest_of_stream, folded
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


def settle(inputs: Inputs, output_dir: str | None) -> dict[Item, Destination]:
    """With no `output_dir`, outputs go beside their sources, and each folder has a record."""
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
    sources = {
        item: _piped_name(item) if item.spool else os.path.relpath(item.path, folder)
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


def _piped_name(item: Item) -> str:
    """By content, or each recording that is piped in would replace the last one's text."""
    with item.open() as file:
        return f"-{digest_of_stream(file)[:16]}"


def _candidates(item: Item, root: str | None) -> Iterator[str]:
    name = (
        "stdin"
        if item.spool
        else os.path.relpath(item.path, root or os.path.dirname(item.path) or ".")
    )
    folder, name = os.path.split(name)
    if len(raw := os.fsencode(name)) > LONGEST_STEM:
        name = raw[:200].decode(errors="ignore") + "~" + hashlib.sha256(raw).hexdigest()[:12]
    if root is None:
        yield os.path.splitext(name)[0]  # players look for movie.en.srt
    yield os.path.join(folder, name)
    yield from (os.path.join(folder, f"{name}~{number}") for number in itertools.count(2))


def _predecessor(record: Record, holder: Entry, taken: set[str]) -> Predecessor | None:
    """Its outputs get names such as Film~avi.en.srt, which no player offers for Film.mkv."""
    files = set()
    for entry in record.results_of(holder.source):
        for output in entry.outputs.values():
            with suppress(OSError):
                digest = digest_of(os.path.join(record.folder, output.file))
                if entry.stem == holder.stem and digest == output.sha256:
                    files.add(output.file)
    if not files:
        return None
    first = f"{holder.stem}~{os.path.splitext(holder.source)[1][1:9]}"
    stems = itertools.chain([first], (f"{first}~{number}" for number in itertools.count(2)))
    while True:
        stem = next(stems)
        names = {file: stem + file.removeprefix(holder.stem) for file in sorted(files)}
        paths = (os.path.join(record.folder, name) for name in names.values())
        if folded(stem) not in taken and not any(map(os.path.lexists, paths)):
            taken.add(folded(stem))
            return Predecessor(holder.source, stem, names)


def _has_moved(holder: Entry, folder: str, item: Item) -> bool:
    """The same recording under a new path, as when an archive is mounted elsewhere."""
    old = os.path.normpath(os.path.join(folder, holder.source))
    try:
        if item.spool or os.path.exists(old):
            return not item.spool and os.path.samefile(old, item.path)
        return digest_of(item.path) == holder.sha256
    except OSError:
        return False
