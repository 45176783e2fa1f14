"""One recording's output files: which are up to date, and writing those that are not."""

import os
from contextlib import ExitStack, suppress
from dataclasses import astuple
from pathlib import Path

from asr_server.batch import stakes
from asr_server.batch.files import PendingFile, digest_of
from asr_server.batch.inputs import Item
from asr_server.batch.moves import rename, renaming
from asr_server.batch.names import Destination
from asr_server.batch.places import Places
from asr_server.batch.record import FROM_EDIT, Entry, Output
from asr_server.batch.replacing import Change
from asr_server.batch.source import Source
from asr_server.batch.stakes import SUBTITLES, Stake
from asr_server.batch.subtitled import is_subtitled
from asr_server.batch.wanted import Wanted
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.formats import edited
from asr_server.transcripts.formats.layout import CueLimits, Format, Layout
from asr_server.transcripts.formats.render import render

# The API's format for each of the command's. The files are named after the latter.
FORMATS: dict[str, Format] = {
    "txt": "text",
    "srt": "srt",
    "vtt": "vtt",
    "json": "verbose_json",
    "tsv": "tsv",
    "md": "md",
}


def _style(kind: str, layout: Layout) -> str:
    """The options that change this format, though the words stay the same."""
    if kind in SUBTITLES:
        limits = astuple(layout)[: len(astuple(CueLimits()))]
        # Older records have the first three, and stay up to date while the rest are as usual.
        named = limits[:3] if limits[3:] == astuple(CueLimits())[3:] else limits
        return " ".join(f"{limit:g}" for limit in named)
    extras = ["words"] * layout.wants_words + ["logprobs"] * ("logprobs" in layout.include)
    return " ".join(extras) if kind == "json" else ""


def _in_other_files(one: Entry, other: Entry) -> bool:
    files = ({output.file for output in entry.outputs.values()} for entry in (one, other))
    return one.stem == other.stem and not set.intersection(*files)


class Outputs:
    """Making one only reads. Raises OSError where the source or an output cannot be."""

    def __init__(self, item: Item, destination: Destination, wanted: Wanted) -> None:
        self._item, self._destination, self._wanted = item, destination, wanted
        self.source, self._earlier = Source(item), destination.earlier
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
        self.refusal: str | None = None  # why nothing is written, if a finished text would be lost
        self._is_refused = False
        self._stakes: list[Stake] = []
        self._edit = self._edit_of_json()
        self._sort_formats()
        if self._edit:
            self.saved()  # a broken edit is reported, whether or not anything is to be remade
        if not self.would_lose_edit:
            self._refuses()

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
        is_corrected = self._earlier.is_corrected
        if result := outputs.get("json"):
            digest = digest_of(os.path.join(record.folder, result.file))
            is_corrected |= not record.owns(result.file, digest)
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
        if self._is_intact("txt") and not self._edit and not self._wanted.options.has_speakers:
            with open(self._path("txt"), encoding="utf-8", newline="") as file:
                return file.read().removesuffix("\n")
        return saved.text if (saved := self.saved()) else None

    def write(self, result: Transcript) -> None:
        """Write what is missing. If that would lose a finished text, only set `refusal`."""
        if self.source.identity:
            self.entry = self._entry_for(result, *self.source.identity)
        assert self.entry
        self._sort_formats()  # hours may have passed
        if self._wanted.beside and self.source.identity and self.entry.is_silent:
            self._stakes += stakes.subtitles_at_stake(self._places)
        if self._refuses():
            return
        layout, outputs, files = self._wanted.layout, dict(self.entry.outputs), []
        with ExitStack() as cleanup:
            for kind in self.missing:
                files.append(PendingFile(self._path(kind), [render(result, FORMATS[kind], layout)]))
                cleanup.callback(files[-1].discard)
                outputs[kind] = self._output(kind, files[-1].sha256)
            entry = self.entry.model_copy(update={"outputs": outputs})
            self._destination.record.add(entry)
            for file in files:
                file.publish()
        self.entry, self._earlier, self.missing = entry, entry, []
        for change, _ in self._stakes:
            if change.verb == "remove":
                os.unlink(change.subject)

    def planned_changes(self) -> list[Change]:
        """What a run would do to the files that are there."""
        record, old = self._destination.record, self._destination.predecessor
        names = (old.files if old else {}) | self._renames()
        renames = [renaming(record, *pair) for pair in names.items()]
        return [change for change, _ in self._stakes] + renames

    def finish(self) -> list[Change]:
        """Bring the files' names and the record up to date, and return all that has changed."""
        changes = [change for change, _ in self._stakes]
        if not self.entry or self._is_refused:
            return changes
        record, outputs = self._destination.record, dict(self.entry.outputs)
        with suppress(OSError):  # the folder may be read-only, and the next run can do it
            for kind, name in self._places.new_names().items():
                outputs[kind] = outputs[kind].model_copy(update={"file": name})
            for pair in self._renames().items():
                changes.append(rename(record, *pair))
            self.entry = self.entry.model_copy(update={"outputs": outputs})
            if self.entry != self._earlier:  # also if the source or the model was touched or moved
                record.add(self.entry, durable=False)
        return changes

    @property
    def _places(self) -> Places:
        return Places(self._destination, self._wanted, self.entry)

    def _renames(self) -> dict[str, str]:
        """The new name of each file that still has an old one."""
        names = self._places.new_names().items()
        return {self._file(kind): name for kind, name in names if self._file(kind) != name}

    def _entry_for(self, result: Transcript, stamp: list[int], digest: str) -> Entry:
        """That of a new transcription. A current one stays if it found the same kind of text."""
        language, is_silent = next(iter(result.languages), None), not result.segments
        if self.entry and (self.entry.language, self.entry.is_silent) == (language, is_silent):
            return self.entry
        entry = Entry(
            source=self._destination.source,
            stem=self._destination.stem,
            stamp=stamp,
            sha256=digest,
            recipe=self._wanted.recipe.digest,
            default_recipe=self._wanted.recipe.default_digest,
            language=language,
            duration=seconds(result.duration),
            warnings=list(result.warnings),
            is_silent=is_silent,
        )
        return self._wanted.described(entry)

    def _refuses(self) -> bool:
        """Whether a finished text stands in the way. With --skip-subtitled that is no failure."""
        wanted = self._wanted
        new = self.entry or wanted.described(Entry(source="", stem="", language=wanted.spoken))
        cause = stakes.refusal(self._stakes, self._places, new)
        if cause:
            self.missing, self.blocked, self._stakes, self._is_refused = [], [], [], True
            self.is_subtitled = wanted.skip_subtitled and wanted.beside
            self.refusal = None if self.is_subtitled else cause
        return bool(cause)

    def _still_true(self, earlier: Entry | None) -> Entry | None:
        stamp = self.source.stamp()
        recipe, source = self._wanted.recipe, self._destination.source
        if earlier is None or not self._wanted.is_met_by(earlier):
            return None
        untouched = (stamp, source) == (earlier.stamp, earlier.source)
        if not untouched and self.source.digest() != earlier.sha256:
            return None
        # With no model named, the result may be another default model's, and keeps its recipe.
        digest = earlier.recipe if recipe.default_digest else recipe.digest
        current = earlier.model_copy(update={"stamp": stamp, "source": source, "recipe": digest})
        return self._wanted.described(current)

    def _sort_formats(self) -> None:
        """Find what is to be written, and what that would replace."""
        self.missing, self.edited, self.blocked = [], [], []
        if self._places.are_known:
            self._compare_files()
        else:
            self.missing += self._wanted.formats
        self._stakes = stakes.files_at_stake(self._places, self.missing)
        row = self._wanted.rows.get(self._destination.stem)
        if row and not self.is_subtitled and self._changes_row(row):
            self._stakes.append(stakes.row_at_stake(self._places))

    def _changes_row(self, text: str) -> bool:
        return "json" in self.missing or self.text() not in (None, text)

    def _compare_files(self) -> None:
        is_silent = self._wanted.beside and self.entry and self.entry.is_silent and not self._edit
        for kind in self._wanted.formats:
            if is_silent and kind in SUBTITLES:  # a player would offer it, and show nothing
                continue
            digest = self._places.digest_of(self._file(kind))
            recorded = self.entry.outputs.get(kind) if self.entry else None
            is_source = kind == "json" and self._edit
            current = is_source or (recorded and recorded.style == self._style(kind))
            if current and recorded and recorded.sha256 == digest:
                continue
            if self._wanted.overwrite or self._owns(kind, digest):
                self.missing.append(kind)
            else:
                (self.edited if current else self.blocked).append(self._path(kind))
        language = self._wanted.language or (self.entry and self.entry.language)
        if self._wanted.skip_subtitled and language and (self.missing or self.blocked):
            self.is_subtitled = is_subtitled(self._item, self._wanted.tag(language), self._is_ours)
        if self.is_subtitled:
            self.missing, self.blocked = [], []

    def _owns(self, kind: str, digest: str | None) -> bool:
        """Whether the output is absent, empty or unedited, even if someone has changed its tag."""
        recorded = self.entry.outputs.get(kind) if self.entry else None
        is_intact = recorded is not None and recorded.sha256 == digest
        return is_intact or self._destination.record.owns(self._file(kind), digest)

    def _is_ours(self, path: str) -> bool:
        record = self._destination.record
        file = os.path.relpath(path, record.folder)
        return record.owns(file, self._places.digest_of(file))

    def _is_intact(self, kind: str) -> bool:
        recorded = self.entry.outputs.get(kind) if self.entry else None
        return recorded is not None and recorded.sha256 == digest_of(self._path(kind))

    def _edit_of_json(self) -> str | None:
        """The digest of this recording's JSON, if someone has changed it and it is to be kept."""
        is_replaced = self._wanted.overwrite and "json" in self._wanted.formats
        if not self.entry or "json" not in self.entry.outputs or is_replaced:
            return None
        digest = digest_of(self._path("json"))
        return None if self._owns("json", digest) else digest

    def _style(self, kind: str) -> str:
        source = f"{FROM_EDIT}{self._edit[:16]}" if self._edit and kind != "json" else ""
        return _style(kind, self._wanted.layout) + source

    def _output(self, kind: str, sha256: str) -> Output:
        return Output(file=self._file(kind), sha256=sha256, style=self._style(kind))

    def _file(self, kind: str) -> str:
        return self._places.file(kind)

    def _path(self, kind: str) -> str:
        return self._places.path(kind)
