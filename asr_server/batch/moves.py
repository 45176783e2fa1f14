"""Keep outputs with their recording, when it is renamed, moved or replaced by another."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from asr_server.batch.files import PendingFile, digest_of
from asr_server.batch.inputs import Item
from asr_server.batch.names import Destination
from asr_server.batch.record import Entry, Record
from asr_server.batch.replacing import Change
from asr_server.errors import InvalidOption

Origin = list[tuple[Record, Entry]]  # an entry for each way in which it was transcribed


def find_moved(destinations: dict[Item, Destination], folders: Iterable[str]) -> dict[Item, Origin]:
    """`folders` have records too, though they may have no recordings left."""
    new = [item for item, to in destinations.items() if not to.earlier and not item.spool]
    if not new:
        return {}
    records = {os.path.abspath(to.record.folder): to.record for to in destinations.values()}
    for folder in set(map(os.path.abspath, folders)) - records.keys():
        with suppress(InvalidOption):
            records[folder] = Record(folder)
    by_size: dict[int, Origin] = defaultdict(list)
    for record in records.values():
        for entry in {id(entry): entry for entry in record.by_recipe.values()}.values():
            by_size[entry.stamp[0] if entry.stamp else -1].append((record, entry))
    moved = {}
    for item in new:
        with suppress(OSError):
            if gone := [pair for pair in by_size[os.path.getsize(item.path)] if _is_gone(*pair)]:
                digest = digest_of(item.path)
                same = [(record, entry) for record, entry in gone if entry.sha256 == digest]
                moved[item] = [pair for pair in same if pair[1].source == same[-1][1].source]
    return {item: origin for item, origin in moved.items() if origin}


def adopt(origin: Origin, to: Destination) -> Destination:
    """Outputs are copied, and nothing is replaced. Those that were renamed too are known again."""
    for record, entry in origin:
        outputs = {
            kind: output.model_copy(update={"file": to.stem + output.file.removeprefix(entry.stem)})
            for kind, output in entry.outputs.items()
        }
        for old, new in zip(entry.outputs.values(), outputs.values(), strict=True):
            writer = record.last_writer(old.file)
            if writer and writer.sha256 == entry.sha256:  # else another recording has the name now
                source = os.path.join(record.folder, old.file)
                _copy(source, os.path.join(to.record.folder, new.file))
        adopted = entry.model_copy(
            update={"source": to.source, "stem": to.stem, "outputs": outputs}
        )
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
        outputs = {
            kind: output.model_copy(update={"file": old.files[output.file]})
            for kind, output in entry.outputs.items()
            if output.file in old.files
        }
        aside = {"source": old.stem, "stem": old.stem, "outputs": outputs}
        to.record.add(entry.model_copy(update=aside))
    for names in old.files.items():
        notes.append(rename(to.record, *names).done)
    return replace(to, predecessor=None)


def renaming(record: Record, old: str, new: str) -> Change:
    return Change("rename", f"{os.path.join(record.folder, old)} to {os.path.basename(new)}")


def rename(record: Record, old: str, new: str) -> Change:
    os.rename(os.path.join(record.folder, old), os.path.join(record.folder, new))
    return renaming(record, old, new)


def _is_gone(record: Record, entry: Entry) -> bool:
    return not os.path.exists(os.path.join(record.folder, entry.source))


def _copy(source: str, target: str) -> None:
    if os.path.isfile(source) and not os.path.lexists(target):
        PendingFile(target, [Path(source).read_bytes()]).publish()
