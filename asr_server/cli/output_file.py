"""The one file that `-o talk.srt` names."""

import os
from argparse import Namespace
from collections.abc import Collection

from asr_server.batch.files import digest_of, write
from asr_server.batch.record import EMPTY
from asr_server.cli.arguments import split
from asr_server.errors import InvalidOption

# People will mean a file by these too.
OTHER_FORMATS = ("ass", "ssa", "sbv", "sub", "lrc", "csv", "jsonl", "pdf", "html", "xml")


class OutputFile:
    def __init__(self, path: str, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite

    def require_room(self, results: int) -> None:
        """Call before the work, which would otherwise be lost."""
        if results > 1:
            raise InvalidOption(
                f"{self.path} can hold only one result, and there are {results}. Name a folder "
                "with --output-dir."
            )
        folder = os.path.dirname(os.path.abspath(self.path))
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise InvalidOption(f"Cannot write into {folder}. Choose another place.")
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise InvalidOption(f"{self.path} is not a regular file. To print, leave out -o.")
        self._require_free()

    def write(self, text: str | bytes) -> None:
        self._require_free()
        write({os.path.realpath(self.path): [text]})

    def _require_free(self) -> None:
        if not self._overwrite and digest_of(self.path) not in (None, EMPTY):
            raise InvalidOption(f"{self.path} is there already. Move it, or pass --overwrite.")


def output_file_in(arguments: Namespace, formats: Collection[str]) -> OutputFile | None:
    """Read -o. A name that ends in a format sets `format`, and any other sets `output_dir`."""
    path = arguments.output or ""
    kind = os.path.splitext(path)[1].removeprefix(".").lower()
    if kind not in (*formats, *OTHER_FORMATS) or os.path.isdir(path):
        arguments.output_dir = arguments.output_dir or path or None
        has_folder = arguments.output_dir or getattr(arguments, "beside", False)
        if "docx" in map(str.lower, split(arguments.format)) and not has_folder:
            raise InvalidOption("docx cannot be printed. Name a file or a folder with -o.")
        return None
    if kind not in formats:
        raise InvalidOption(f"{kind} cannot be written. The formats are {', '.join(formats)}.")
    if set(map(str.lower, split(arguments.format))) - {kind}:
        raise InvalidOption(
            f"{path} holds {kind}, and --format asks for more. Leave that out, or name a folder."
        )
    arguments.format = [kind]
    return OutputFile(path, arguments.overwrite)
