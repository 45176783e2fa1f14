"""Where `render` and `align` put a transcript: on standard output, or in files."""

import os
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path

from asr_server.batch.files import digest_of, write
from asr_server.batch.record import EMPTY, Entry, Record
from asr_server.batch.replacing import CORRECTED, Change, objection
from asr_server.cli.arguments import formats_in, layout_in, options_in
from asr_server.cli.common import note, print_in_utf8
from asr_server.cli.output_file import output_file_in
from asr_server.errors import InvalidOption
from asr_server.transcript import Transcript
from asr_server.transcripts.formats.render import EXTENSIONS, file_content, with_format_warnings


class Results:
    """Prints transcripts, or writes them by the batch command's rules of what may be replaced."""

    def __init__(
        self, arguments: Namespace, default_format: str, count: int, own: Iterable[str] = ()
    ) -> None:
        """`own` names further formats, which the caller renders."""
        known = [*EXTENSIONS, *own]
        if file := output_file_in(arguments, known):
            file.require_room(count)
        self._file, self._folder = file, arguments.output_dir and Path(arguments.output_dir)
        self._overwrite: bool = arguments.overwrite
        self.formats = formats_in(arguments, known, default_format)
        self.layout = layout_in(arguments).showing(options_in(arguments))
        if not self._folder and count * len(self.formats) > 1:
            raise InvalidOption("That is more than standard output can keep apart. Add -o FOLDER.")
        self._record = Record(str(self._folder)) if self._folder else None
        self._written: set[Path] = set()
        print_in_utf8()

    def origin_of(self, result: Path) -> Entry | None:
        """What the folder's record says of a JSON result, if the batch command wrote it there."""
        if not self._record:
            return None
        return self._record.last_writer(os.path.relpath(result, self._record.folder))

    def require_free(self, stem: str, origin: Entry) -> None:
        for kind in self.formats:
            self._replaces(stem, kind, None, origin)

    def put(
        self,
        transcript: Transcript,
        stem: str,
        label: str,
        origin: Entry | None,
        ready: Mapping[str, str] | None = None,
    ) -> None:
        """Print or write a transcript. `origin` says which recording it is of, if that is known.

        `ready` has the texts of formats that are rendered already.
        """
        for warning in with_format_warnings(transcript, self.formats, self.layout).warnings:
            note(f"Warning: {label}: {warning}")
        texts = {
            kind: (ready or {}).get(kind) or file_content(transcript, EXTENSIONS[kind], self.layout)
            for kind in self.formats
        }
        if not self._folder:
            [only] = texts.values()
            self._file.write(only) if self._file else print(only, end="")
            return
        replaced = [kind for kind in texts if self._replaces(stem, kind, texts[kind], origin)]
        files = {kind: self._folder / f"{stem}.{kind}" for kind in texts}
        write({os.path.abspath(files[kind]): [text] for kind, text in texts.items()})
        self._written.update(files.values())
        for kind in replaced:
            note(Change("replace", str(files[kind])).done)

    def _replaces(
        self, stem: str, kind: str, text: str | bytes | None, origin: Entry | None
    ) -> bool:
        """Whether the text would replace another. Raises InvalidOption if it must not."""
        if not self._folder or not self._record:
            return False
        name = f"{stem}.{kind}"
        if (file := self._folder / name) in self._written:
            raise InvalidOption(f"Two results would be written to {file}. Render them apart.")
        digest = digest_of(str(file))
        data = text.encode() if isinstance(text, str) else text
        if digest in (None, EMPTY) or file.read_bytes() == data:
            return False
        old = self._record.writer(name, digest)
        if not self._overwrite and (cause := _why_kept(self._record, old, origin)):
            raise InvalidOption(f"{file} {cause}. Move it, or pass --overwrite.")
        return True


def _why_kept(record: Record, old: Entry | None, new: Entry | None) -> str | None:
    """Why a file must stay. Only our own uncorrected text of the same recording need not."""
    if not old or not new:
        return "is there already"
    if old.sha256 != new.sha256:
        return "belongs to another recording"
    if old.is_corrected:
        return CORRECTED
    return None if old.recipe == new.recipe else objection(record, old, new)
