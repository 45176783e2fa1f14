"""One recording's output files: which are up to date, and writing those that are not."""

import hashlib
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from asr_server.batch.files import PendingFile, digest_of, digest_of_stream, stamp_of
from asr_server.batch.inputs import Item
from asr_server.batch.names import Destination
from asr_server.batch.recipe import Recipe
from asr_server.batch.record import Entry, Output, Record
from asr_server.batch.subtitled import is_subtitled
from asr_server.formats import edited
from asr_server.formats.render import Format, render
from asr_server.request import Request
from asr_server.transcript import CueLimits, Transcript, seconds

# The API's format for each of the command's. The files are named after the latter.
FORMATS: dict[str, Format] = {
    "txt": "text",
    "srt": "srt",
    "vtt": "vtt",
    "json": "verbose_json",
    "tsv": "tsv",
    "md": "md",
}
SUBTITLES = ("srt", "vtt")
SETTLING_SECONDS = 2.0  # a file that was written more recently is watched for this long
_EDIT = (
    " from the edit "  # in an output's style, before the digest of the JSON that it was made from
)
_EMPTY = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Wanted:
    """What is asked for one recording. Shared by all that have the same options."""

    request: Request
    recipe: Recipe
    formats: tuple[str, ...]
    overwrite: bool
    beside: bool
    language: str | None  # of the text, where the options settle it
    skip_subtitled: bool = False


def is_ours(record: Record, file: str, digest: str | None) -> bool:
    """Whether the file is absent, empty, or as this command wrote it."""
    return digest in (None, _EMPTY) or record.wrote(file, digest or "")


def _style(kind: str, request: Request) -> str:
    """The options that change this format, though the words stay the same."""
    if kind in SUBTITLES:
        limits = astuple(request.cue_limits)
        # Older records have the first three, and stay up to date while the rest are as usual.
        named = limits[:3] if limits[3:] == astuple(CueLimits())[3:] else limits
        return " ".join(f"{limit:g}" for limit in named)
    extras = ["words"] * request.wants_words + ["logprobs"] * ("logprobs" in request.include)
    return " ".join(extras) if kind == "json" else ""


def _in_other_files(one: Entry, other: Entry) -> bool:
    files = ({output.file for output in entry.outputs.values()} for entry in (one, other))
    return one.stem == other.stem and not set.intersection(*files)


class Outputs:
    """Making one only reads. Raises OSError where the source or an output cannot be."""

    def __init__(self, item: Item, destination: Destination, wanted: Wanted) -> None:
        self._item, self._destination, self._wanted = item, destination, wanted
        self._earlier = destination.earlier
        keys = ((destination.source, digest) for digest in sorted(wanted.recipe.accepted))
        other = next(filter(None, map(destination.record.by_recipe.get, keys)), None)
        if (
            wanted.beside
            and other
            and destination.earlier
            and _in_other_files(other, destination.earlier)
        ):
            self._earlier = other  # movie.de.srt, though movie.en.srt was made since
        self.entry = self._still_true(self._earlier)
        self.missing: list[str] = []  # formats to write
        self.edited: list[str] = []  # paths of current outputs that someone has since changed
        self.blocked: list[str] = []  # paths of other people's files that have an output's name
        self.is_subtitled = False  # by someone else, and so is passed over
        self._stamp = self._size_and_time()
        self._edit = self._edit_of_json()
        self._sort_formats()
        if self._edit:
            self.saved()  # a broken edit is reported, whether or not anything is to be remade

    def saved(self) -> Transcript | None:
        """The result as an earlier run's JSON holds it, with any edits."""
        return edited.read(Path(self._path("json"))) if self.can_be_remade else None

    @property
    def can_be_remade(self) -> bool:
        return bool(self._edit) or ("json" not in self.missing and self._is_intact("json"))

    @property
    def would_lose_edit(self) -> bool:
        """Whether a new transcription would replace outputs that corrections were meant for."""
        if not self._earlier or self._wanted.overwrite or self.can_be_remade:
            return False
        record, outputs = self._destination.record, self._earlier.outputs
        is_corrected = any(_EDIT in output.style for output in outputs.values())
        if result := outputs.get("json"):
            digest = digest_of(os.path.join(record.folder, result.file))
            is_corrected |= not is_ours(record, result.file, digest)
        replaced = {output.file for output in outputs.values()} & set(map(self._file, self.missing))
        is_unnamed = self._wanted.beside and not self._wanted.language
        return is_corrected and bool(self.missing if is_unnamed else replaced)

    @property
    def obstacle(self) -> str | None:
        if not self.blocked:
            return None
        if self._edit:
            return (
                f"{', '.join(self.blocked)} cannot be remade from the edited JSON, because it has "
                "been edited too. Move it away first."
            )
        return (
            f"{', '.join(self.blocked)} was edited, or not written by this command, and is left "
            "as it is. Move it, or pass --overwrite."
        )

    def targets(self) -> list[str]:
        return list(map(self._path, self.missing))

    def text(self) -> str | None:
        """As the model wrote it or the JSON corrects it, from whichever output holds that."""
        if self.entry and self.entry.is_silent and not self._edit:
            return ""
        if self._is_intact("txt") and not self._edit and not self._wanted.request.has_speakers:
            with open(self._path("txt"), encoding="utf-8", newline="") as file:
                return file.read().removesuffix("\n")
        return saved.text if (saved := self.saved()) else None

    def identify_source(self) -> None:
        """Before it is transcribed, so that a change made meanwhile shows on the next run."""
        stamp = [] if self._item.spool else stamp_of(self._item.path)
        self._identity = (stamp, self._source_digest())

    def has_changed(self) -> bool:
        """Since the run began, as a file does that is still being written."""
        return self._size_and_time() != self._stamp

    @property
    def seconds_until_settled(self) -> float:
        age = time.time() - self._stamp[1] / 1e9 if self._stamp else SETTLING_SECONDS
        return min(SETTLING_SECONDS, max(0, SETTLING_SECONDS - age))

    def write(self, result: Transcript) -> None:
        if self.entry is None:
            stamp, digest = self._identity
            self.entry = Entry(
                source=self._destination.source,
                stem=self._destination.stem,
                stamp=stamp,
                sha256=digest,
                recipe=self._wanted.recipe.digest,
                default_recipe=self._wanted.recipe.default_digest,
                language=next(iter(result.languages), None),
                duration=seconds(result.duration),
                warnings=list(result.warnings),
                is_silent=not result.segments,
            )
        self._sort_formats()  # hours may have passed
        request, outputs, files = self._wanted.request, dict(self.entry.outputs), []
        with ExitStack() as cleanup:
            for kind in self.missing:
                files.append(
                    PendingFile(self._path(kind), [render(result, FORMATS[kind], request)])
                )
                cleanup.callback(files[-1].discard)
                outputs[kind] = self._output(kind, files[-1].sha256)
            entry = self.entry.model_copy(update={"outputs": outputs})
            self._destination.record.add(entry)
            for file in files:
                file.publish()
        if self._wanted.beside and entry.is_silent:
            self._remove_earlier_subtitles()
        self.entry, self.missing = entry, []

    def note_new_stamp(self) -> None:
        """If the source or the model was touched or moved, record that it is still the same."""
        if self.entry and self.entry is not self._earlier:
            with suppress(OSError):
                self._destination.record.add(self.entry, durable=False)

    def _remove_earlier_subtitles(self) -> None:
        """Those that we wrote for a recording that has since been replaced."""
        for kind in SUBTITLES:
            digest = digest_of(self._path(kind))
            if digest and self._destination.record.wrote(self._file(kind), digest):
                os.unlink(self._path(kind))

    def _still_true(self, earlier: Entry | None) -> Entry | None:
        stamp = [] if self._item.spool else stamp_of(self._item.path)
        recipe, source = self._wanted.recipe, self._destination.source
        if earlier is None or not recipe.accepted & {earlier.recipe, earlier.default_recipe}:
            return None
        untouched = (stamp, source) == (earlier.stamp, earlier.source)
        if not untouched and self._source_digest() != earlier.sha256:
            return None
        # With no model named, the result may be another default model's, and keeps its recipe.
        digest = earlier.recipe if recipe.default_digest else recipe.digest
        current = earlier.model_copy(update={"stamp": stamp, "source": source, "recipe": digest})
        return earlier if current == earlier else current

    def _size_and_time(self) -> list[int]:
        return [] if self._item.spool else stamp_of(self._item.path)[:2]

    def _source_digest(self) -> str:
        with self._item.open() as file:
            return digest_of_stream(file)

    def _sort_formats(self) -> None:
        self.missing, self.edited, self.blocked = [], [], []
        if self._wanted.beside and not (self.entry or self._wanted.language):  # no names yet
            self.missing += self._wanted.formats
            return
        is_silent = self._wanted.beside and self.entry and self.entry.is_silent and not self._edit
        for kind in self._wanted.formats:
            if is_silent and kind in SUBTITLES:  # a player would offer it, and show nothing
                continue
            digest = digest_of(self._path(kind))
            recorded = self.entry.outputs.get(kind) if self.entry else None
            is_source = kind == "json" and self._edit
            current = is_source or (recorded and recorded.style == self._style(kind))
            if current and recorded and recorded.sha256 == digest:
                continue
            if self._wanted.overwrite or is_ours(
                self._destination.record, self._file(kind), digest
            ):
                self.missing.append(kind)
            else:
                (self.edited if current else self.blocked).append(self._path(kind))
        language = self._wanted.language or (self.entry and self.entry.language)
        if self._wanted.skip_subtitled and language and (self.missing or self.blocked):
            self.is_subtitled = is_subtitled(self._item, language, self._wrote_beside)
        if self.is_subtitled:
            self.missing, self.blocked = [], []

    def _wrote_beside(self, name: str) -> bool:
        path, record = (
            os.path.join(os.path.dirname(self._item.path), name),
            self._destination.record,
        )
        return is_ours(record, os.path.relpath(path, record.folder), digest_of(path))

    def _is_intact(self, kind: str) -> bool:
        recorded = self.entry.outputs.get(kind) if self.entry else None
        return recorded is not None and recorded.sha256 == digest_of(self._path(kind))

    def _edit_of_json(self) -> str | None:
        """The digest of this recording's JSON, if someone has changed it and it is to be kept."""
        is_replaced = self._wanted.overwrite and "json" in self._wanted.formats
        if not self.entry or "json" not in self.entry.outputs or is_replaced:
            return None
        digest = digest_of(self._path("json"))
        return None if is_ours(self._destination.record, self._file("json"), digest) else digest

    def _style(self, kind: str) -> str:
        source = f"{_EDIT}{self._edit[:16]}" if self._edit and kind != "json" else ""
        return _style(kind, self._wanted.request) + source

    def _output(self, kind: str, sha256: str) -> Output:
        return Output(file=self._file(kind), sha256=sha256, style=self._style(kind))

    def _file(self, kind: str) -> str:
        if not self._wanted.beside:
            return f"{self._destination.stem}.{kind}"
        heard = (self.entry.language or "und") if self.entry else "LANGUAGE"  # for --dry-run
        language = self._wanted.language or heard
        return f"{self._destination.stem}.{language}.{kind}"

    def _path(self, kind: str) -> str:
        return os.path.join(self._destination.record.folder, self._file(kind))
