"""Turn the command's choices into a task for each recording, before any model is loaded."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from asr_server.batch.backend import Backend
from asr_server.batch.inputs import Inputs, Item
from asr_server.batch.moves import adopt, find_moved, set_aside
from asr_server.batch.names import settle
from asr_server.batch.outputs import Outputs
from asr_server.batch.recipe import recipe
from asr_server.batch.wanted import Wanted
from asr_server.errors import InvalidOption
from asr_server.options import Options, Timing
from asr_server.transcripts.formats.layout import Layout


@dataclass(frozen=True)
class Choices:
    """What the command's flags ask of the whole run."""

    options: Options
    layout: Layout
    formats: tuple[str, ...]
    output_dir: str | None = None
    beside: bool = False
    overwrite: bool = False
    skip_subtitled: bool = False
    dry_run: bool = False

    @property
    def to_files(self) -> bool:
        return bool(self.output_dir or self.beside)


@dataclass(slots=True)
class Task:
    """What is to be done for one recording, and how that went."""

    item: Item
    wanted: Wanted
    outputs: Outputs | None = None  # none where results go to standard output
    first_stamp: list[int] | None = None  # the recording's, as the run began
    failure: str | None = None
    stem: str | None = None  # of its outputs' names
    is_passed_over: bool = False  # it turned out to be growing, or to have subtitles
    is_named_again: bool = False  # only its speakers' names were new
    has_moved: bool = False  # for a dry run, which cannot give it its earlier outputs

    @property
    def described(self) -> str:
        return f"{self.item.label} ({self.item.row})" if self.item.row else self.item.label

    @property
    def is_refused(self) -> bool:
        """Whether it failed so that a finished text is kept."""
        return bool(self.outputs and self.outputs.refusal)

    @property
    def action(self) -> str:
        if self.failure:
            return "fail"
        if self.has_moved:
            return "copy"
        if self.outputs and not self.outputs.missing:
            return "fail" if self.outputs.blocked else "skip"
        return "remake" if self.outputs and self.outputs.can_be_remade else "transcribe"


def plan(inputs: Inputs, choices: Choices, backend: Backend, rows: Mapping[str, str]) -> list[Task]:
    """A task for each recording. `rows` is the text of transcripts.jsonl, if that is written."""
    formats = _file_formats(inputs, choices)
    timing = _timing(choices.layout, formats)

    @cache
    def wanted(language: str, prompt: str) -> Wanted:
        given = replace(choices.options, timing=timing)
        if prompt:
            given = replace(given, prompt=prompt, initial_prompt="")
        if language:
            given = replace(given, language=language, languages=())
        backend.check(given)
        identity = backend.identity()
        options = given.resolved(None, identity.quality)
        return Wanted(
            given,
            options,
            choices.layout.showing(options),
            identity,
            recipe(identity, options),
            formats,
            choices.overwrite,
            choices.beside,
            choices.skip_subtitled,
            rows,
        )

    wanted("", "")  # a fault in the flags is not to be blamed on a row
    destinations = settle(inputs, choices.output_dir) if choices.to_files else {}
    failures = {}
    for item, to in destinations.items():
        try:
            destinations[item] = to if choices.dry_run else set_aside(to, inputs.notes)
        except OSError as error:
            failures[item] = (
                f"The outputs of the film that it replaces cannot be renamed: {error.strerror}. "
                f"Check {to.record.folder}."
            )
    moved = find_moved(destinations, inputs.recorded_folders if choices.beside else ())
    tasks = []
    for item in inputs.items:
        try:
            task = Task(item, wanted(item.language, item.prompt), failure=failures.get(item))
        except InvalidOption as error:
            raise InvalidOption(f"{item.row}: {error}") from None
        if destination := destinations.get(item):
            task.stem = destination.stem
        try:
            if not item.spool and not stat.S_ISREG(os.stat(item.path).st_mode):
                task.failure = "It is not a file."
            elif destination and not task.failure:
                if item in moved and choices.dry_run:
                    task.has_moved = any(task.wanted.is_met_by(entry) for _, entry in moved[item])
                elif item in moved:
                    destination = adopt(moved[item], destination)
                task.first_stamp = item.stamp()
                task.outputs = Outputs(item, destination, task.wanted)
                task.failure = task.outputs.failure
        except InvalidOption as error:
            task.failure = str(error)
        except OSError as error:
            task.failure = f"It cannot be read: {error.strerror}."
        tasks.append(task)
    return tasks


def _file_formats(inputs: Inputs, choices: Choices) -> tuple[str, ...]:
    formats = tuple(kind for kind in choices.formats if kind != "jsonl")
    # A resumed run must still find the text of the files that it skips.
    scorable = "txt" in formats and not choices.options.has_speakers
    scored = any(item.reference for item in inputs.items)
    needs_json = choices.to_files and ("jsonl" in choices.formats or (scored and not scorable))
    return (*formats, "json") if needs_json and "json" not in formats else formats


def _timing(layout: Layout, formats: tuple[str, ...]) -> Timing:
    is_plain = set(formats) <= {"txt"}
    if is_plain and layout.wants_words:
        raise InvalidOption("Word times are written to JSON only. Add --format json.")
    return "none" if is_plain else "words" if layout.wants_words else "segments"
