"""transcripts.jsonl: a row for each recording that any run has written into the folder."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from asr_server.batch import older
from asr_server.batch.files import digest_of, writing
from asr_server.batch.record import EMPTY, Entry, Output, Record
from asr_server.batch.replacing import Change
from asr_server.errors import DiskFull, InvalidOption

NAME = "transcripts.jsonl"

Row = dict[str, Any]


class RowsFile:
    """A folder's rows, matched by their `output` key. Make it before the run changes the record."""

    def __init__(self, folder: str, overwrite: bool) -> None:
        self._record, self._path = Record(folder), os.path.join(folder, NAME)
        self._overwrite = overwrite
        self.changes: list[Change] = []
        if not self._earlier_lines() and digest_of(self._path) not in (None, EMPTY):
            self.changes.append(Change("replace", self._path))

    def texts(self) -> dict[str, str]:
        """The text of each row that has any, by its `output`."""
        rows = ((stem, row) for _, row, stem in self._parsed(self._earlier_lines()))
        return {stem: row["text"] for stem, row in rows if stem and row.get("text")}

    def update(self, rows: Iterable[Row], root: str) -> None:
        """Replace the rows of this run's recordings, and keep the others. It searched `root`."""
        lines = self._earlier_lines()
        try:
            with writing({self._path: self._merged(lines, rows, root)}) as [digest]:
                if not self._record.wrote(NAME, digest):
                    output = Output(file=NAME, sha256=digest, style="")
                    self._record.add(Entry(source="", stem="", outputs={"jsonl": output}))
        except OSError as error:
            raise DiskFull(
                f"Cannot write {NAME}: {error.strerror}. Run the same command again."
            ) from None

    def _merged(self, lines: list[str], rows: Iterable[Row], root: str) -> Iterator[str]:
        new = {row["output"]: row for row in rows}
        stems = {os.path.abspath(row["path"]): stem for stem, row in new.items()}
        for line, old, stem in self._parsed(lines):
            path = os.path.abspath(old["path"])
            if row := new.pop(stem or stems.get(path), None):
                row = old | row if "error" in row else row  # it may hold the last copy of the text
                yield line if row == old | {"output": row["output"]} else _line(row)
            elif "text" in old or os.path.exists(path) or not Path(path).is_relative_to(root):
                yield line  # only the failure of a file that has since been removed is dropped
        yield from map(_line, new.values())

    def _parsed(self, lines: list[str]) -> Iterator[tuple[str, Row, str | None]]:
        """Each line, with its row and the stem of its recording's files."""
        entries = defaultdict(list)
        for entry in self._record.entries.values():
            entries[entry.duration].append(entry)
        for line in lines:
            row = json.loads(line)
            alike = entries[row.get("duration", -1)]
            yield line, row, row.get("output") or older.stem_of(row["path"], alike)

    def _earlier_lines(self) -> list[str]:
        """The lines that earlier runs wrote. Someone else's file needs --overwrite."""
        try:
            digest = digest_of(self._path)
            if self._record.owns(NAME, digest):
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


def _line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"
