"""A run's results as a whole: what is printed, the scores, and the JSON Lines file."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol

from asr_server.batch.plan import Choices, Task
from asr_server.batch.rows import Row, RowsFile
from asr_server.errors import AsrError
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.formats.markdown import markdown
from asr_server.transcripts.formats.render import EXTENSIONS, file_content
from asr_server.transcripts.scoring import Metric, Score, metric_for, score

JSONL_VERSION = 1


class Say(Protocol):
    def __call__(self, line: str, result: bool = False) -> None: ...


class Report:
    def __init__(
        self,
        choices: Choices,
        tasks: list[Task],
        rows: RowsFile | None,
        root: str,
        labelled: bool,
        save: Callable[[str | bytes], None] | None = None,
    ) -> None:
        """`labelled` puts each file's name before the text that is printed for it.

        `save` takes the one result in place of standard output.
        """
        self._save = save
        self._choices, self._tasks, self._labelled = choices, tasks, labelled
        self._prints_rows = "jsonl" in choices.formats and not choices.output_dir
        self._scores: dict[int, Score] = {}  # by the task's id
        self.totals: dict[Metric, Score] = defaultdict(Score)
        self._rows_file, self._root = rows, root

    @property
    def scored(self) -> int:
        return len(self._scores)

    def note(self, task: Task, result: Transcript | None, say: Say) -> None:
        """Score and print a task that has ended. It has no `result` if skipped or failed."""
        if task.item.reference:
            self._score(task, task.item.reference, result, say)
        text: str | bytes
        if self._prints_rows:
            text = json.dumps(self._row(task, result), ensure_ascii=False) + "\n"
        elif result and not self._choices.to_files:
            text = file_content(result, EXTENSIONS[self._choices.formats[0]], task.wanted.layout)
        else:
            return
        if self._save and result:
            try:
                self._save(text)
                return
            except (AsrError, OSError) as error:
                task.failure = f"The result is printed, since it cannot be saved: {error}"
                say(f"Failed: {task.described}: {task.failure}")
        if isinstance(text, bytes):  # a document cannot be printed
            assert result
            text = markdown(result)
        if self._labelled:
            text = "\n".join(f"{task.item.label}\t{line}" for line in text.splitlines())
        say(text.removesuffix("\n"), result=True)

    @property
    def scores_are_results(self) -> bool:
        """Whether scores go to standard output. They do, unless the transcripts do."""
        return self._choices.to_files and not self._prints_rows

    def write_jsonl(self) -> None:
        """Update transcripts.jsonl from the outputs, so that it covers earlier runs' too."""
        if self._rows_file:
            tasks = (task for task in self._tasks if not (task.is_passed_over or task.is_refused))
            rows = (self._row(task, None) | {"output": task.stem} for task in tasks)
            self._rows_file.update(rows, self._root)

    def _score(self, task: Task, reference: str, result: Transcript | None, say: Say) -> None:
        if not (facts := _facts(task, result)).get("error"):
            language = task.wanted.language or facts["language"]
            found = self._scores[id(task)] = score(reference, facts["text"], language)
            self.totals[metric_for(reference)] += found
            line = f"{metric_for(reference)} {found.percent:.2f}%\t{task.item.label}"
            say(line, result=self.scores_are_results)

    def _row(self, task: Task, result: Transcript | None) -> Row:
        row = {"format_version": JSONL_VERSION, "path": task.item.path} | _facts(task, result)
        if (found := self._scores.get(id(task))) and (reference := task.item.reference):
            row |= {
                "reference": reference,
                metric_for(reference).lower(): round(found.percent, 2),
                "errors": found.errors,
                "reference_length": found.length,
            }
        return row


def _facts(task: Task, result: Transcript | None) -> dict[str, Any]:
    if task.failure:
        return {"error": task.failure}
    if result:
        text, language = result.text, next(iter(result.languages), None)
        duration, warnings = seconds(result.duration), list(result.warnings)
    elif (
        task.outputs and (entry := task.outputs.entry) and (kept := task.outputs.text()) is not None
    ):
        text, language, duration, warnings = kept, entry.language, entry.duration, entry.warnings
    else:
        return {"error": "Its output has been edited, so the model's own text is gone."}
    facts = {"text": text, "language": language, "duration": duration}
    return facts | ({"warnings": warnings} if warnings else {})
