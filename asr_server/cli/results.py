"""Where `render` and `align` put a transcript: on standard output, or in files."""

import os
from argparse import Namespace
from pathlib import Path

from asr_server.batch.files import PendingFile, digest_of
from asr_server.batch.outputs import FORMATS, is_ours
from asr_server.batch.record import Record
from asr_server.cli.common import note, print_in_utf8
from asr_server.cli.fields import fields_in, formats_in
from asr_server.errors import InvalidOption
from asr_server.formats.render import render, with_format_warnings
from asr_server.request import Request
from asr_server.transcript import Transcript


class Results:
    def __init__(self, arguments: Namespace, default_format: str, count: int) -> None:
        self._folder: Path | None = arguments.output_dir
        self._overwrite: bool = arguments.overwrite
        self._formats = formats_in(arguments, list(FORMATS), default_format)
        self.request = Request.parse(fields_in(arguments) | {"response_format": "verbose_json"})
        if not self._folder and count * len(self._formats) > 1:
            raise InvalidOption("That is more than standard output can keep apart. Add -o FOLDER.")
        self._record = Record(str(self._folder)) if self._folder else None
        self._written: set[Path] = set()
        print_in_utf8()

    def require_free(self, stem: str) -> None:
        for kind in self._formats:
            self._require_free(f"{stem}.{kind}", None)

    def put(self, transcript: Transcript, stem: str, label: str) -> None:
        for warning in with_format_warnings(transcript, self._formats, self.request).warnings:
            note(f"Warning: {label}: {warning}")
        texts = {f"{stem}.{k}": render(transcript, FORMATS[k], self.request) for k in self._formats}
        if not self._folder:
            print(*texts.values(), end="")
            return
        for name, text in texts.items():
            self._require_free(name, text)
        for name, text in texts.items():
            PendingFile(os.path.abspath(self._folder / name), [text]).publish()
            self._written.add(self._folder / name)

    def _require_free(self, name: str, text: str | None) -> None:
        if not self._folder or not self._record:
            return
        if (file := self._folder / name) in self._written:
            raise InvalidOption(f"Two results would be written to {file}. Render them apart.")
        if self._overwrite or is_ours(self._record, name, digest_of(str(file))):
            return
        if text is None or file.read_bytes() != text.encode():
            raise InvalidOption(f"{file} is there already. Move it, or pass --overwrite.")
