"""One recording's output files: which are up to date, and writing those that are not."""

import hashlib
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from asr_server.batch.files import Draft, digest_of, digest_of_stream, stamp_of
from asr_server.batch.inputs import Item
from asr_server.batch.names import Home
from asr_server.batch.record import Entry, Output, Record
from asr_server.formats import bodies, stored
from asr_server.request import Request

_EMPTY = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Wanted:
    """What is asked for one recording. Shared by all that have the same options."""

    request: Request
    recipe: str
    formats: tuple[str, ...]
    overwrite: bool
    beside: bool
    language: str | None  # of the text, where the options settle it


def is_ours(record: Record, file: str, digest: str | None) -> bool:
    """Whether nobody's work is lost by writing over it."""
    return digest in (None, _EMPTY) or record.wrote(file, digest or "")


def _in_other_files(one: Entry, other: Entry) -> bool:
    files = ({output.file for output in entry.outputs.values()} for entry in (one, other))
    return one.stem == other.stem and not set.intersection(*files)


class Outputs:
    """Making one only reads. Raises OSError where the source or an output cannot be."""

    def __init__(self, item: Item, home: Home, wanted: Wanted) -> None:
        self._item, self._home, self._wanted = item, home, wanted
        self._earlier = home.earlier
        other = home.record.by_recipe.get((home.source, wanted.recipe))
        if wanted.beside and other and home.earlier and _in_other_files(other, home.earlier):
            self._earlier = other  # movie.de.srt, though movie.en.srt was made since
        self.entry = self._still_true(self._earlier)
        self.missing: list[str] = []  # formats to write
        self.edited: list[str] = []  # paths of current outputs that someone has since changed
        self.blocked: list[str] = []  # paths of other people's files that stand in the way
        self._sort_formats()

    def saved(self) -> bodies.Verbose | None:
        """The result as an earlier run's JSON holds it, if that can supply what is missing."""
        if not self.can_be_remade:
            return None
        with open(self._path("json"), "rb") as file:
            return bodies.Verbose.model_validate_json(file.read())

    @property
    def can_be_remade(self) -> bool:
        return "json" not in self.missing and self._is_intact("json")

    @property
    def obstacle(self) -> str | None:
        if not self.blocked:
            return None
        return (
            f"{', '.join(self.blocked)} was edited, or not written by this command, and is left "
            "as it is. Move it, or pass --overwrite."
        )

    def targets(self) -> list[str]:
        return list(map(self._path, self.missing))

    def text(self) -> str | None:
        """As the model wrote it, from whichever output still holds that."""
        if self._is_intact("txt") and not self._wanted.request.channels:
            with open(self._path("txt"), encoding="utf-8", newline="") as file:
                return file.read().removesuffix("\n")
        return saved.text if (saved := self.saved()) else None

    def identify_source(self) -> None:
        """Before it is transcribed, so that a change made meanwhile shows on the next run."""
        stamp = [] if self._item.spool else stamp_of(self._item.path)
        self._identity = (stamp, self._source_digest())

    def write(self, result: bodies.Verbose) -> None:
        if self.entry is None:
            stamp, digest = self._identity
            self.entry = Entry(
                source=self._home.source,
                stem=self._home.stem,
                stamp=stamp,
                sha256=digest,
                recipe=self._wanted.recipe,
                language=next((language.code for language in result.languages), None),
                duration=result.duration,
                warnings=result.warnings or [],
            )
        self._sort_formats()  # hours may have passed
        request, outputs, drafts = self._wanted.request, dict(self.entry.outputs), []
        with ExitStack() as cleanup:
            for kind in self.missing:
                drafts.append(Draft(self._path(kind), [stored.render_as(result, kind, request)]))
                cleanup.callback(drafts[-1].discard)
                outputs[kind] = self._output(kind, drafts[-1].sha256)
            entry = self.entry.model_copy(update={"outputs": outputs})
            self._home.record.add(entry)
            for draft in drafts:
                draft.publish()
        self.entry, self.missing = entry, []

    def note_new_stamp(self) -> None:
        """The source was touched or moved, but is the same: spare the next run reading it."""
        if self.entry and self.entry is not self._earlier:
            with suppress(OSError):
                self._home.record.add(self.entry, durable=False)

    def _still_true(self, earlier: Entry | None) -> Entry | None:
        stamp = [] if self._item.spool else stamp_of(self._item.path)
        if earlier is None or earlier.recipe != self._wanted.recipe:
            return None
        if stamp == earlier.stamp and earlier.source == self._home.source:
            return earlier
        if self._source_digest() != earlier.sha256:
            return None
        return earlier.model_copy(update={"stamp": stamp, "source": self._home.source})

    def _source_digest(self) -> str:
        with self._item.open() as file:
            return digest_of_stream(file)

    def _sort_formats(self) -> None:
        self.missing, self.edited, self.blocked = [], [], []
        if self._wanted.beside and not (self.entry or self._wanted.language):  # no names yet
            self.missing += self._wanted.formats
            return
        for kind in self._wanted.formats:
            digest = digest_of(self._path(kind))
            recorded = self.entry.outputs.get(kind) if self.entry else None
            current = recorded and recorded.style == stored.style(kind, self._wanted.request)
            if current and recorded and recorded.sha256 == digest:
                continue
            if self._wanted.overwrite or is_ours(self._home.record, self._file(kind), digest):
                self.missing.append(kind)
            else:
                (self.edited if current else self.blocked).append(self._path(kind))

    def _is_intact(self, kind: str) -> bool:
        recorded = self.entry.outputs.get(kind) if self.entry else None
        return recorded is not None and recorded.sha256 == digest_of(self._path(kind))

    def _output(self, kind: str, sha256: str) -> Output:
        style = stored.style(kind, self._wanted.request)
        return Output(file=self._file(kind), sha256=sha256, style=style)

    def _file(self, kind: str) -> str:
        if not self._wanted.beside:
            return f"{self._home.stem}.{kind}"
        heard = (self.entry.language or "und") if self.entry else "LANGUAGE"  # for --dry-run
        language = self._wanted.language or heard
        return f"{self._home.stem}.{language}.{kind}"

    def _path(self, kind: str) -> str:
        return os.path.join(self._home.record.folder, self._file(kind))
