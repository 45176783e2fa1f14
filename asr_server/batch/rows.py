"""transcripts.jsonl: a row for each recording that any run has written into the folder."""

import json
import operator
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from asr_server.batch.files import PendingFile, digest_of
from asr_server.batch.outputs import is_ours
from asr_server.batch.record import Entry, Output, Record
from asr_server.errors import DiskFull, InvalidOption

NAME = "transcripts.jsonl"

Row = dict[str, Any]


class RowsFile:
    """Make it before the run changes the record. Rows are matched by their `output` key."""

    def __init__(self, folder: str, overwrite: bool) -> None:
        self._record, self._path = Record(folder), os.path.join(folder, NAME)
        self._overwrite = overwrite
        self._require_free()

    def update(self, rows: Iterable[Row], root: str) -> None:
        """Replace the rows of this run's recordings, and keep the others. It searched `root`."""
        lines = self._require_free()
        try:
            file = PendingFile(self._path, self._merged(lines, rows, root))
            if not self._record.wrote(NAME, file.sha256):
                output = Output(file=NAME, sha256=file.sha256, style="")
                self._record.add(Entry(source="", stem="", outputs={"jsonl": output}))
            file.publish()
        except OSError as error:
            raise DiskFull(
                f"Cannot write {NAME}: {error.strerror}. Run the same command again."
            ) from None

    def _merged(self, lines: list[str], rows: Iterable[Row], root: str) -> Iterator[str]:
        new = {row["output"]: row for row in rows}
        stems = {os.path.abspath(row["path"]): stem for stem, row in new.items()}
        entries = defaultdict(list)
        for entry in self._record.entries.values():
            entries[entry.duration].append(entry)
        for line in lines:
            old = json.loads(line)
            path = os.path.abspath(old["path"])
            stem = old.get("output") or _stem_of(old, entries[old.get("duration", -1)])
            if row := new.pop(stem or stems.get(path), None):
                row = old | row if "error" in row else row  # it may hold the last copy of the text
                yield line if row == old | {"output": row["output"]} else _line(row)
            elif "text" in old or os.path.exists(path) or not Path(path).is_relative_to(root):
                yield line  # only the failure of a file that has since been removed is dropped
        yield from map(_line, new.values())

    def _require_free(self) -> list[str]:
        """The lines that earlier runs wrote."""
        try:
            digest = digest_of(self._path)
            if is_ours(self._record, NAME, digest):
                with open(self._path if digest else os.devnull, encoding="utf-8") as lines:
                    return list(lines)
        except OSError as error:
            raise InvalidOption(f"Cannot read {self._path}: {error.strerror}.") from None
        if not self._overwrite:
            raise InvalidOption(
                f"{self._path} was edited, or not written by this command. Move it, or pass "
                "--overwrite."
            )
        return []


def _stem_of(row: Row, entries: list[Entry]) -> str | None:
    """Older rows have no `output`, and their path is relative to an unknown working folder.

    Of the recordings with the row's duration, this takes the one whose path ends most alike.
    """

    def shared_parts(entry: Entry) -> int:
        paths = (Path(path).parts[::-1] for path in (entry.source, row["path"]))
        return len(list(takewhile(bool, map(operator.eq, *paths))))

    best = max(entries, key=shared_parts, default=None)
    return best.stem if best and (shared_parts(best) or row["path"] == "-") else None


def _line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"
