"""The name of each of one recording's output files."""

import os
from dataclasses import dataclass

from asr_server.batch.files import digest_of
from asr_server.batch.names import Destination
from asr_server.batch.record import Entry
from asr_server.batch.wanted import Wanted


@dataclass(frozen=True)
class Places:
    """Where a result's files are, or will be. A file's name is relative to the record's folder."""

    destination: Destination
    wanted: Wanted
    entry: Entry | None  # none before the recording is transcribed

    @property
    def are_known(self) -> bool:
        """Whether the names are settled. They may wait for the language to be detected."""
        return bool(not self.wanted.beside or self.entry or self.wanted.language)

    def file(self, kind: str) -> str:
        """A format's file. One that was written with another tag keeps that until it is renamed."""
        old = self._tagged_otherwise(kind)
        return old if old and os.path.lexists(self.path_of(old)) else self._proper(kind)

    def path(self, kind: str) -> str:
        return self.path_of(self.file(kind))

    def path_of(self, file: str) -> str:
        return self.destination.record.path_of(file)

    def digest_of(self, file: str) -> str | None:
        """The file's digest. None if it is absent, or is a replaced film's and will be renamed."""
        predecessor = self.destination.predecessor
        return None if predecessor and file in predecessor.files else digest_of(self.path_of(file))

    def likely_files(self, kind: str) -> list[str]:
        """The file, or with no language heard, its name in each that earlier runs heard."""
        if not self.wanted.beside or self.wanted.language or (self.entry and self.entry.language):
            return [self.file(kind)]
        earlier = self.destination.record.results_of(self.destination.source)
        heard = [entry.language for entry in earlier] + [None]
        return list(dict.fromkeys(self._named(kind, self.wanted.tag(code)) for code in heard))

    def new_names(self) -> dict[str, str]:
        """The new name of each recorded file whose tag is out of date, such as jw for jv."""
        names = {}
        for kind in self.entry.outputs if self.entry else ():
            old, new = self._tagged_otherwise(kind), self._proper(kind)
            if old and os.path.lexists(self.path_of(old)) != os.path.lexists(self.path_of(new)):
                names[old] = new
        return names

    def _tagged_otherwise(self, kind: str) -> str | None:
        entry = self.entry
        if not (self.wanted.beside and entry):
            return None
        if not self.destination.record.is_last_writer(entry, kind):
            return None
        file, untagged = entry.outputs[kind].file, f"{entry.stem}.{kind}"
        return None if file in (self._proper(kind), untagged) else file

    def _proper(self, kind: str) -> str:
        if not self.wanted.beside:
            return f"{self.destination.stem}.{kind}"
        if not self.are_known:
            return self._named(kind, "LANGUAGE")  # for --dry-run
        return self._named(kind, self.wanted.tag(self.entry.language if self.entry else None))

    def _named(self, kind: str, tag: str) -> str:
        return f"{self.destination.stem}.{tag}.{kind}"
