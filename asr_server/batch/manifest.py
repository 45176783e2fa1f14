"""A list of recordings in JSON Lines or CSV, as a program, Excel or Windows saved it."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from asr_server.errors import InvalidOption
from asr_server.text.files import read_text_file
from asr_server.text.languages import language_code

SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv")
_MEDIA = """
3g2 3ga 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf dss dts eac3 flac flv gsm m2ts m4a m4b
m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf oga ogg ogv opus qt ra rm sph spx ts tta vob voc
w64 wav wave weba webm wma wmv wv
"""
MEDIA_SUFFIXES = frozenset(f".{suffix}" for suffix in _MEDIA.split())
_TAB_SEPARATED_CELL = re.compile(r'(?:("(?:[^"\t]|"")*+")|([^\t\n]*))([\t\n])')
_SPELLINGS = {
    "path": ("path", "audio", "file", "filename", "file_name", "audio_path", "audio_filepath"),
    "language": ("language", "lang"),
    "prompt": ("prompt",),
    "reference": ("reference", "reference_text", "text", "transcript", "sentence"),
}


@dataclass(frozen=True)
class Row:
    where: str  # for messages: "calls.csv, row 7"
    path: Path
    language: str
    prompt: str
    reference: str | None


def read_manifest(file: Path) -> tuple[list[Row], list[str]]:
    """The rows, and notes for the user."""
    try:
        text, encoding = read_text_file(file)
    except OSError as error:
        raise InvalidOption(f"Cannot read {file}: {error.strerror}.") from None
    is_json = text.lstrip().startswith("{") or file.suffix.lower() in SUFFIXES[:2]
    rows, unused = [], set()
    for number, cells in _json_rows(file, text) if is_json else _csv_rows(file, text):
        named = {_column(name): value for name, value in cells.items()}
        rows.append(_row(file, number, named))
        unused |= named.keys() - {name for names in _SPELLINGS.values() for name in names}
    if not rows:
        raise InvalidOption(f"{file} lists no recordings. Give it a row for each, with a path.")
    notes = []
    if not encoding.startswith("utf") and not text.isascii():
        notes.append(f"{file} was read as {encoding}. If its text looks wrong, save it as UTF-8.")
    if unused := unused - {""}:
        notes.append(f"{file}: these columns are not used: {', '.join(sorted(unused))}.")
    return rows, notes


def _row(file: Path, number: int, cells: dict[str, Any]) -> Row:
    where = f"{file}, row {number}"

    def cell(role: str) -> str:
        value = next((cells[name] for name in _SPELLINGS[role] if name in cells), None)
        if not isinstance(value, str | None):
            raise InvalidOption(f"{where}: the {role} must be text, not {str(value)[:40]}.")
        return (value or "").strip()

    if not cell("path") or "\0" in cell("path"):
        raise InvalidOption(f"{where} has no path. Add one, or delete the row.")
    try:
        path = _located(file.parent, cell("path"))
        language_code(cell("language"))
    except InvalidOption as error:
        raise InvalidOption(f"{where}: {error}") from None
    except UnicodeError:
        raise InvalidOption(f"{where}: the path is not valid Unicode. Write it again.") from None
    return Row(where, path, cell("language"), cell("prompt"), cell("reference") or None)


def _located(folder: Path, written: str) -> Path:
    """The file that a row names, allowing for Windows' backslashes and macOS's split accents."""
    forward = written.strip('"').replace("\\", "/")
    spellings = [written, forward, *(unicodedata.normalize(f, forward) for f in ("NFC", "NFD"))]
    paths = [folder / os.fsdecode(s.encode(errors="surrogateescape")) for s in spellings]
    return next(filter(os.path.exists, paths), paths[0])


def _json_rows(file: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip().strip("\ufeff\x1a"):
            try:
                cells = json.loads(line)
            except (ValueError, RecursionError):
                cells = None
            if not isinstance(cells, dict):
                raise InvalidOption(
                    f'{file}, row {number} is not a JSON object such as {{"path": "a.wav"}}. '
                    "Put one on each line, and write a backslash as \\\\."
                )
            yield number, cells


def _csv_rows(file: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    csv.field_size_limit(2**30)  # a reference may be hours long
    delimiter, above = _find_header(file, text)
    reader: Iterator[list[str]] = _tab_separated(text, above)
    if delimiter != "\t":
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
    number, header = 0, []
    try:
        for number, cells in enumerate(reader, 1):
            if number == above + 1:
                header = cells
                _refuse_twins(file, header)
            elif any(cell.strip() for cell in cells[len(header) :]) and header:
                raise InvalidOption(
                    f"{file}, row {number} has more cells than the header. "
                    + (
                        "Remove any tab from its text."
                        if delimiter == "\t"
                        else f"Put quotes around text that holds {delimiter!r}."
                    )
                )
            elif header and "".join(cells).strip(" \t\xa0\x1a") and cells != header:
                _refuse_swallowed_rows(file, number, cells, delimiter)
                yield number, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InvalidOption(f"{file}, row {number + 1}: {error}. Check its quotes.") from None


def _tab_separated(text: str, above: int) -> Iterator[list[str]]:
    """The rows of a TSV file. Each line is one, and quotes are text, as in Common Voice's.

    A cell is unquoted only if a spreadsheet or R evidently quoted it: it has doubled quotes or a
    line break inside, or the header is quoted too.
    """
    quotes_all, row = text.split("\n")[above].startswith('"'), []
    for quoted, plain, separator in _TAB_SEPARATED_CELL.findall(text + "\n"):
        is_quoted = quoted and (quotes_all or '""' in quoted or "\n" in quoted)
        row.append(quoted[1:-1].replace('""', '"') if is_quoted else quoted or plain)
        if separator == "\n":
            yield row
            row = []


def _refuse_swallowed_rows(file: Path, number: int, cells: list[str], delimiter: str) -> None:
    """Raise if two stray quotes have made one cell of all the rows between them."""
    for line in (line for cell in cells for line in cell.split("\n")[1:]):
        for name in (part.strip(' "') for part in line.split(delimiter)):
            is_media = os.path.splitext(name.lower())[1] in MEDIA_SUFFIXES
            if is_media or os.path.isfile(file.parent / name):
                raise InvalidOption(
                    f"{file}, row {number} has a quote that is closed only in a later row, which "
                    "names a recording. Close the quote, or double it if it is part of the text."
                )


def _find_header(file: Path, text: str) -> tuple[str, int]:
    """The delimiter, and the count of rows above the header, such as a title or Excel's `sep=`."""
    found = [
        (len(cells) < 2, above, -len(cells), delimiter)
        for delimiter in ("\t,;|" if file.suffix.lower() == ".tsv" else ",;\t|")
        for above, cells in enumerate(
            islice(csv.reader(io.StringIO(text), delimiter=delimiter), 20)
        )
        if any(_column(cell) in _SPELLINGS["path"] for cell in cells)
    ]
    if not found:
        raise InvalidOption(
            f"{file} has no header row with a column named path. The others may be language, "
            "prompt and reference."
        )
    _, above, _, delimiter = min(found, key=lambda header: header[:3])
    return delimiter, above


def _refuse_twins(file: Path, header: list[str]) -> None:
    names = list(map(_column, header))
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InvalidOption(f"{file} has two columns named {name}. Rename or delete one.")


def _column(name: str) -> str:
    return "_".join(name.strip().strip('"\ufeff').lower().replace("-", " ").split())
