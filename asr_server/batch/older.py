"""All that is needed only because of what earlier releases stored. tests/released pins it."""

import operator
from contextlib import suppress
from dataclasses import astuple
from itertools import takewhile
from pathlib import Path
from typing import Any

from asr_server.batch.record import Entry, Record
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.transcripts.formats import edited
from asr_server.transcripts.formats.layout import CueLimits

# The first release's default models (whisper-small and whisper-large-v3-turbo), and those of its
# default options that have a value worth changing.
_FIRST_DEFAULT_MODELS = (
    "973afd24965f72e36ca33b3055d56a652f456b4d",
    "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
)
FIRST_DEFAULTS: dict[str, Any] = {
    "itn": True,
    "detection": {"enabled": True, "threshold": 0.5, "padding_ms": 400, "silence_ms": 200},
}


def revisions(earlier_revision: str | None, is_default_model: bool) -> list[str]:
    """The other revisions under which a model's results may have been recorded."""
    found = [earlier_revision] if earlier_revision else []
    return [*found, *_FIRST_DEFAULT_MODELS] if is_default_model else found


def speakers_key(options: Options) -> tuple[str, ...] | None:
    """A recipe's `speakers`. It holds their names, and not the option of that name."""
    return options.known_speaker_names if options.has_speakers else None


def subtitle_style(limits: CueLimits) -> str:
    """The limits as a record holds them: only the first three, while the rest are as usual."""
    usual = astuple(CueLimits())
    given = astuple(limits)[: len(usual)]
    return " ".join(f"{limit:g}" for limit in (given[:3] if given[3:] == usual[3:] else given))


def task_of(record: Record, entry: Entry) -> str | None:
    """The entry's task. Where an older line lacks it, its outputs may show it."""
    if entry.task:
        return entry.task
    if record.is_last_writer(entry, "json"):
        with suppress(InvalidOption):
            return edited.read(Path(record.path_of(entry.outputs["json"].file))).task
    if entry.language == "en":
        return "transcribe"
    for kind, output in entry.outputs.items():
        if output.file != f"{entry.stem}.{kind}":  # the name has the language of the text
            return "translate" if output.file == f"{entry.stem}.en.{kind}" else "transcribe"
    return None


def stem_of(path: str, entries: list[Entry]) -> str | None:
    """The stem of a row that has no `output`, of the `entries` that have the row's duration.

    Its path is relative to an unknown folder, so this takes the one whose path ends most alike.
    """

    def shared_parts(entry: Entry) -> int:
        paths = (Path(each).parts[::-1] for each in (entry.source, path))
        return len(list(takewhile(bool, map(operator.eq, *paths))))

    best = max(entries, key=shared_parts, default=None)
    return best.stem if best and (shared_parts(best) or path == "-") else None
