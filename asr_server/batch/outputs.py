"""One recording's output files: which are up to date, and writing those that are not."""

import os
from contextlib import suppress
from pathlib import Path

from asr_server.batch import older, stakes
from asr_server.batch.basis import Basis, find_basis
from asr_server.batch.files import digest_of, writing
from asr_server.batch.inputs import Item
from asr_server.batch.moves import rename, renaming
from asr_server.batch.names import Destination
from asr_server.batch.places import Places
from asr_server.batch.record import FROM_EDIT, Entry, Output
from asr_server.batch.replacing import Change
from asr_server.batch.stakes import SUBTITLES
from asr_server.batch.subtitled import is_subtitled
from asr_server.batch.wanted import Wanted
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.formats import edited
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import EXTENSIONS, file_content


def _style(kind: str, layout: Layout) -> str:
    """The options that change this format, though the words stay the same."""
    if kind in SUBTITLES:
        return older.subtitle_style(layout)
    extras = {"words": layout.wants_words, "logprobs": "logprobs" in layout.include}
    return " ".join(name for name, is_on in extras.items() if is_on) if kind == "json" else ""


def _earlier_entry(to: Destination, wanted: Wanted) -> Entry | None:
    """The recording's latest result, or the wanted one if that has other files beside it.

    So movie.de.srt stays done, though movie.en.srt was made since.
    """
    if wanted.beside and to.earlier:
        met = next(filter(wanted.is_met_by, reversed(to.record.results_of(to.source))), None)
        if met and met.stem == to.earlier.stem and set(met.files).isdisjoint(to.earlier.files):
            return met
    return to.earlier


class Outputs:
    """Compares a recording's files with what is wanted. Only `write` and `finish` change any.

    Raises OSError where the recording or an output cannot be read.
    """

    def __init__(self, item: Item, destination: Destination, wanted: Wanted) -> None:
        self._item, self._destination, self._wanted = item, destination, wanted
        self._earlier = _earlier_entry(destination, wanted)
        self._identity: tuple[list[int], str] | None = None  # its stamp and digest, for a new text
        self.entry = self._still_true(self._earlier)
        self.missing: list[str] = []  # formats to write
        self.edited: list[str] = []  # paths of current outputs that someone has since changed
        self.blocked: list[str] = []  # paths of other people's files that have an output's name
        self.is_subtitled = False  # by someone else, and so is passed over
        self.refusal: str | None = None  # why nothing is written, if a finished text would be lost
        self._is_refused = False
        self._stakes: list[Change] = []  # what writing would replace or remove
        self._basis: Basis | None = None
        self._edit = self._edit_of_json()
        self._sort_formats()
        if self._edit:
            self._read_json()  # a broken edit is reported, even if nothing is to be remade
        if not self._would_lose_edit:
            self._refuses()
        if self.missing and not self._has_json:
            self._look_for_basis()

    @property
    def can_be_remade(self) -> bool:
        return self._has_json or bool(self._basis and not self._basis.needs_names)

    @property
    def needs_names(self) -> bool:
        """Whether the `saved` result is the wanted one, but for its speakers' names."""
        return bool(self._basis and self._basis.needs_names)

    def saved(self) -> Transcript:
        """The wanted result, from an earlier run's JSON. It must be one that can be remade."""
        return self._basis.transcript() if self._basis else self._read_json()

    @property
    def failure(self) -> str | None:
        """Why the recording must fail before any work is done, if it must."""
        folder = self._destination.record.folder
        if self.missing and os.path.isdir(folder) and not os.access(folder, os.W_OK):
            return f"{folder} is read-only. Choose an --output-dir."
        if self._would_lose_edit:
            return (
                "A new transcription would lose your corrections, which are in its JSON. "
                "Use the earlier options and JSON, another --output-dir, or --overwrite."
            )
        return self.refusal

    @property
    def _would_lose_edit(self) -> bool:
        """Whether a new transcription would replace outputs that corrections were meant for."""
        if not self._earlier or self._wanted.overwrite or self._has_json:
            return False
        record, is_corrected = self._destination.record, self._earlier.is_corrected
        if result := self._earlier.outputs.get("json"):
            is_corrected |= not record.owns(result.file, digest_of(record.path_of(result.file)))
        replaced = set(self._earlier.files) & set(map(self._places.file, self.missing))
        is_unnamed = self._wanted.beside and not self._wanted.language
        return is_corrected and bool(self.missing if is_unnamed else replaced)

    @property
    def obstacle(self) -> str | None:
        """Why the `blocked` files are not written."""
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
        return list(map(self._places.path, self.missing))

    def text(self) -> str | None:
        """The text, as the model wrote it or the JSON corrects it, if an output still holds it."""
        if self.entry and self.entry.is_silent and not self._edit:
            return ""
        if self._is_intact("txt") and not self._edit and not self._wanted.options.has_speakers:
            with open(self._places.path("txt"), encoding="utf-8", newline="") as file:
                return file.read().removesuffix("\n")
        return self._read_json().text if self._has_json else None

    def identify(self) -> None:
        """Note the recording's stamp and digest before it is heard, so that a change shows."""
        self._identity = (self._item.stamp(), self._item.digest())

    def write(self, result: Transcript) -> None:
        """Write what is missing. If that would lose a finished text, only set `refusal`."""
        if self._identity:
            self.entry = self._entry_for(result, *self._identity)
        assert self.entry
        self._sort_formats()  # hours may have passed
        if self._wanted.beside and self._identity and self.entry.is_silent:
            self._stakes += stakes.subtitles_at_stake(self._places)
        if self._refuses():
            return
        places, layout, outputs = self._places, self._wanted.layout, dict(self.entry.outputs)
        files = {
            places.path(k): [file_content(result, EXTENSIONS[k], layout)] for k in self.missing
        }
        with writing(files) as digests:
            for kind, digest in zip(self.missing, digests, strict=True):
                style = self._style(kind)
                outputs[kind] = Output(file=places.file(kind), sha256=digest, style=style)
            entry = self.entry.but(outputs=outputs)
            self._destination.record.add(entry)
        self.entry, self._earlier, self.missing = entry, entry, []
        for change in self._stakes:
            if change.verb == "remove":
                os.unlink(change.subject)

    def planned_changes(self) -> list[Change]:
        """What a run would do to the files that are there."""
        record, old = self._destination.record, self._destination.predecessor
        names = (old.files if old else {}) | self._renames()
        return self._stakes + [renaming(record, *pair) for pair in names.items()]

    def finish(self) -> list[Change]:
        """Bring the files' names and the record up to date, and return all that has changed."""
        changes = list(self._stakes)
        if not self.entry or self._is_refused:
            return changes
        record = self._destination.record
        with suppress(OSError):  # the folder may be read-only, and the next run can do it
            names = {file: file for file in self.entry.files} | self._places.new_names()
            for pair in self._renames().items():
                changes.append(rename(record, *pair))
            self.entry = self.entry.with_files(names)
            if self.entry != self._earlier:  # also if the source or the model was touched or moved
                record.add(self.entry, durable=False)
        return changes

    @property
    def _places(self) -> Places:
        return Places(self._destination, self._wanted, self.entry)

    @property
    def _has_json(self) -> bool:
        """Whether the JSON holds the wanted result, as it was written or with edits."""
        return bool(self._edit) or ("json" not in self.missing and self._is_intact("json"))

    def _read_json(self) -> Transcript:
        return edited.read(Path(self._places.path("json")))

    def _look_for_basis(self) -> None:
        """Find a result that lacks only replacements. Its JSON must hold all that ours is to."""
        basis = find_basis(self._item, self._destination, self._wanted)
        style = self._style("json")
        if basis and ("json" not in self.missing or basis.entry.outputs["json"].style == style):
            self._basis, self._identity = basis, (self._item.stamp(), basis.entry.sha256)

    def _renames(self) -> dict[str, str]:
        """The new name of each file that still has an old one."""
        places = self._places
        names = places.new_names().items()
        return {old: new for old, new in names if os.path.lexists(places.path_of(old))}

    def _entry_for(self, result: Transcript, stamp: list[int], digest: str) -> Entry:
        """The entry for a new text. A current one stays if it has the same kind of text."""
        language, is_silent = next(iter(result.languages), None), not result.segments
        if self.entry and (self.entry.language, self.entry.is_silent) == (language, is_silent):
            return self.entry
        entry = Entry(
            source=self._destination.source,
            stem=self._destination.stem,
            stamp=stamp,
            sha256=digest,
            recipe=self._basis.recipe if self._basis else self._wanted.recipe.digest,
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
        """The earlier entry brought up to date, if it is the wanted result of this recording."""
        to, wanted, stamp = self._destination, self._wanted, self._item.stamp()
        if not (earlier and wanted.is_met_by(earlier) and to.is_unchanged(self._item, earlier)):
            return None
        # With no model named, the result may be another default model's, and keeps its recipe.
        digest = earlier.recipe if wanted.recipe.default_digest else wanted.recipe.digest
        return wanted.described(earlier.but(stamp=stamp, source=to.source, recipe=digest))

    def _sort_formats(self) -> None:
        """Find what is to be written, and what that would replace."""
        self.missing, self.edited, self.blocked = [], [], []
        if self._places.are_known:
            self._compare_files()
        else:
            self.missing += self._wanted.formats
        self._stakes = stakes.files_at_stake(self._places, self.missing)
        row = self._wanted.rows.get(self._destination.stem)
        if not row or self.is_subtitled:
            return
        if "json" in self.missing or self.text() not in (None, row):
            self._stakes.append(stakes.row_at_stake(self._places))

    def _compare_files(self) -> None:
        is_silent = self._wanted.beside and self.entry and self.entry.is_silent and not self._edit
        for kind in self._wanted.formats:
            if is_silent and kind in SUBTITLES:  # a player would offer it, and show nothing
                continue
            digest = self._places.digest_of(self._places.file(kind))
            recorded = self._recorded(kind)
            is_source = kind == "json" and self._edit
            current = is_source or (recorded and recorded.style == self._style(kind))
            if current and recorded and recorded.sha256 == digest:
                continue
            if self._wanted.overwrite or self._owns(kind, digest):
                self.missing.append(kind)
            else:
                (self.edited if current else self.blocked).append(self._places.path(kind))
        language = self._wanted.language or (self.entry and self.entry.language)
        if self._wanted.skip_subtitled and language and (self.missing or self.blocked):
            self.is_subtitled = is_subtitled(self._item, self._wanted.tag(language), self._is_ours)
        if self.is_subtitled:
            self.missing, self.blocked = [], []

    def _owns(self, kind: str, digest: str | None) -> bool:
        """Whether the output is absent, empty or unedited, even if someone has changed its tag."""
        recorded = self._recorded(kind)
        is_intact = recorded is not None and recorded.sha256 == digest
        return is_intact or self._destination.record.owns(self._places.file(kind), digest)

    def _is_ours(self, path: str) -> bool:
        record = self._destination.record
        file = os.path.relpath(path, record.folder)
        return record.owns(file, self._places.digest_of(file))

    def _is_intact(self, kind: str) -> bool:
        recorded = self._recorded(kind)
        return recorded is not None and recorded.sha256 == digest_of(self._places.path(kind))

    def _edit_of_json(self) -> str | None:
        """The digest of this recording's JSON, if someone has changed it and it is to be kept."""
        is_replaced = self._wanted.overwrite and "json" in self._wanted.formats
        if not self._recorded("json") or is_replaced:
            return None
        digest = digest_of(self._places.path("json"))
        return None if self._owns("json", digest) else digest

    def _style(self, kind: str) -> str:
        source = f"{FROM_EDIT}{self._edit[:16]}" if self._edit and kind != "json" else ""
        return _style(kind, self._wanted.layout) + source

    def _recorded(self, kind: str) -> Output | None:
        return self.entry.outputs.get(kind) if self.entry else None
