"""A run's results as a whole: what is printed, the scores, and the JSON Lines file."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Protocol

from asr_server.batch.files import Draft, digest_of
from asr_server.batch.outputs import is_ours
from asr_server.batch.plan import Choices, Task
from asr_server.batch.record import Entry, Output, Record
from asr_server.errors import DiskFull, InvalidOption
from asr_server.formats import bodies, stored
from asr_server.scoring import Metric, Score, metric_for, score

JSONL_NAME = "transcripts.jsonl"
JSONL_VERSION = 1


class Say(Protocol):
    def __call__(self, line: str, result: bool = False) -> None: ...


class Report:
    def __init__(self, choices: Choices, tasks: list[Task], labelled: bool) -> None:
        """`labelled` puts each file's name before the text that is printed for it."""
        self._choices, self._tasks, self._labelled = choices, tasks, labelled
        self._prints_rows = "jsonl" in choices.formats and not choices.output_dir
        self._scores: dict[int, Score] = {}  # by the task's id
        self.totals: dict[Metric, Score] = defaultdict(Score)
        self._record: Record | None = None
        if choices.output_dir and "jsonl" in choices.formats:
            self._record = Record(choices.output_dir)
            self._check_jsonl(self._record)

    @property
    def scored(self) -> int:
        return len(self._scores)

    def note(self, task: Task, result: bodies.Verbose | None, say: Say) -> None:
        if task.item.reference:
            self._score(task, task.item.reference, result, say)
        if self._prints_rows:
            say(self._row(task, result), result=True)
        elif result and not self._choices.to_files:
            text = stored.render_as(result, self._choices.formats[0], task.wanted.request)
            if self._labelled:
                text = "\n".join(f"{task.item.label}\t{line}" for line in text.splitlines())
            say(text.removesuffix("\n"), result=True)

    def note_failure(self, task: Task, say: Say) -> None:
        if self._prints_rows:
            say(self._row(task, None), result=True)

    @property
    def scores_are_results(self) -> bool:
        """They go to standard output, unless the transcripts do."""
        return self._choices.to_files and not self._prints_rows

    def write_jsonl(self) -> None:
        """From the files' own outputs, so that it covers those that earlier runs finished."""
        if not (record := self._record):
            return
        self._check_jsonl(record)
        try:
            draft = Draft(os.path.join(record.folder, JSONL_NAME), self._rows())
            if not record.wrote(JSONL_NAME, draft.sha256):
                output = Output(file=JSONL_NAME, sha256=draft.sha256, style="")
                record.add(Entry(source="", stem="", outputs={"jsonl": output}))
            draft.publish()
        except OSError as error:
            raise DiskFull(
                f"Cannot write {JSONL_NAME}: {error.strerror}. Run the same command again."
            ) from None

    def _check_jsonl(self, record: Record) -> None:
        path = os.path.join(record.folder, JSONL_NAME)
        try:
            free = self._choices.overwrite or is_ours(record, JSONL_NAME, digest_of(path))
        except OSError as error:
            raise InvalidOption(f"Cannot read {path}: {error.strerror}.") from None
        if not free:
            raise InvalidOption(
                f"{path} was edited, or not written by this command. Move it, or pass --overwrite."
            )

    def _score(self, task: Task, reference: str, result: bodies.Verbose | None, say: Say) -> None:
        if not (facts := _facts(task, result)).get("error"):
            language = task.wanted.language or facts["language"]
            found = self._scores[id(task)] = score(reference, facts["text"], language)
            self.totals[metric_for(reference)] += found
            line = f"{metric_for(reference)} {found.percent:.2f}%\t{task.item.label}"
            say(line, result=self.scores_are_results)

    def _rows(self) -> Iterator[str]:
        return (self._row(task, None) + "\n" for task in self._tasks)

    def _row(self, task: Task, result: bodies.Verbose | None) -> str:
        row = {"format_version": JSONL_VERSION, "path": task.item.path} | _facts(task, result)
        if (found := self._scores.get(id(task))) and (reference := task.item.reference):
            row |= {
                "reference": reference,
                metric_for(reference).lower(): round(found.percent, 2),
                "errors": found.errors,
                "reference_length": found.length,
            }
        return json.dumps(row, ensure_ascii=False)


def _facts(task: Task, result: bodies.Verbose | None) -> dict[str, Any]:
    source: bodies.Verbose | Entry
    if task.failure:
        return {"error": task.failure}
    if result:
        source, text = result, result.text
        language = next((language.code for language in result.languages), None)
    elif task.outputs and task.outputs.entry and (kept := task.outputs.text()) is not None:
        source, text, language = task.outputs.entry, kept, task.outputs.entry.language
    else:
        return {"error": "Its output has been edited, so the model's own text is gone."}
    warnings = {"warnings": source.warnings} if source.warnings else {}
    return {"text": text, "language": language, "duration": source.duration} | warnings
