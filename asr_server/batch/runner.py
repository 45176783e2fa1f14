"""Carry out a plan. A bad file fails alone; a full disk or a dead engine ends the run."""

import asyncio
import errno
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from asr_server.batch.backend import Backend
from asr_server.batch.inputs import Item
from asr_server.batch.plan import Task
from asr_server.batch.progress import Progress
from asr_server.batch.renaming import named_again
from asr_server.batch.report import Report
from asr_server.batch.sent import DeletedFromLibrary
from asr_server.errors import (
    AsrError,
    DiskFull,
    EngineUnavailable,
    ModelLoadError,
    TranscriptionFailed,
    UnreadableAudio,
)
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.formats.render import with_format_warnings

SETTLING_SECONDS = 2.0  # a file that was written more recently is watched for this long

log = logging.getLogger(__name__)


class _StillGrowing(Exception):
    pass


def _require_settled(task: Task) -> None:
    """Raise _StillGrowing if the recording's size or mtime has changed since the run began."""
    if task.first_stamp and task.item.stamp()[:2] != task.first_stamp[:2]:
        raise _StillGrowing


class Runner:
    """Remakes and transcribes the tasks, and says how each ended."""

    def __init__(
        self,
        tasks: list[Task],
        backend: Backend,
        report: Report,
        screen: Callable[[Item], Exception | None],
    ) -> None:
        """`screen` gives the error for a file that is not audio. No model starts for those."""
        self._backend, self._report, self._screen = backend, report, screen
        self._is_started = False
        self._tasks = [(task.action, task) for task in tasks]
        self.to_transcribe = [task for action, task in self._tasks if action == "transcribe"]
        self.progress = Progress(len(self.to_transcribe), quiet=len(tasks) == 1)
        self.done: Counter[str] = Counter()  # by action

    async def run(self) -> None:
        try:
            for action, task in self._tasks:
                if action == "remake":
                    await self._attempt(task, action)
                elif action != "transcribe":
                    self._conclude(task, action, None)
            if self.to_transcribe:
                await self._transcribe_all()
        finally:
            self.progress.close()
            await self._backend.close()

    async def _transcribe_all(self) -> None:
        items = (task.item for task in self.to_transcribe)
        _, lanes = await asyncio.gather(
            asyncio.to_thread(self.progress.measure, items), self._start()
        )
        self.progress.start()

        async def lane(tasks: Iterator[Task]) -> None:
            for task in tasks:
                await self._attempt(task, "transcribe")

        shared = iter(self.to_transcribe)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(lanes):
                    group.create_task(lane(shared))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _start(self) -> int:
        if all(self._screen(task.item) for task in self.to_transcribe):
            return 1
        self._is_started = True
        return await self._backend.start()

    async def _attempt(self, task: Task, action: str) -> None:
        result = None
        try:
            if task.outputs and action == "remake":
                result = task.outputs.saved()
            else:
                result = await self._transcribe(task)
            if task.outputs:
                await asyncio.to_thread(task.outputs.write, result)
                task.failure = task.outputs.refusal
        except _StillGrowing:
            self.progress.finish(task.item, None)
            self.progress.say(f"Left for the next run: {task.item.label} is still being written.")
            self.done["growing"] += 1
            task.is_passed_over = True
            return
        except DeletedFromLibrary:
            self.progress.finish(task.item, None)
            self.done["deleted"] += 1
            return
        except (EngineUnavailable, ModelLoadError):
            raise
        except AsrError as error:
            task.failure = str(error)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull(
                    f"The results of {task.item.label} cannot be written: {error.strerror}. "
                    "Free some space and run the same command again."
                ) from None
            task.failure = f"{error.strerror}: {error.filename or task.item.label}."
        except Exception as error:  # a bug must fail this file only
            log.debug("A file failed", exc_info=True)
            task.failure = f"It failed ({type(error).__name__}). --verbose shows the details."
        if action == "transcribe":
            self.progress.finish(
                task.item, seconds(result.duration) if result and not task.failure else None
            )
        self._conclude(task, action, result)
        if result and not task.failure:
            await self._backend.release(result)

    async def _transcribe(self, task: Task) -> Transcript:
        if task.first_stamp:
            age = max(0, time.time() - task.first_stamp[1] / 1e9)
            await asyncio.sleep(max(0, SETTLING_SECONDS - age))
            _require_settled(task)
        if task.outputs:
            await asyncio.to_thread(task.outputs.identify)
        try:
            if not self._is_started and (refusal := self._screen(task.item)):
                raise refusal
            with task.item.open() as file:
                reached = partial(self.progress.reached, task.item)
                result, options = None, task.wanted.given
                if task.outputs and task.outputs.needs_names:
                    heard = await self._backend.turns(file, options)
                    if heard is not None:
                        saved, task.is_named_again = task.outputs.saved(), True
                        result = named_again(saved, heard, options.known_speaker_names)
                result = result or await self._backend.transcribe(file, options, reached)
        except (UnreadableAudio, TranscriptionFailed):
            _require_settled(task)  # half a file is often unreadable
            raise
        _require_settled(task)
        return result

    def _conclude(self, task: Task, action: str, result: Transcript | None) -> None:
        say, label = self.progress.say, task.item.label
        if task.outputs and not task.failure:
            for change in task.outputs.finish():
                say(change.done)
            for path in task.outputs.edited:
                say(f"Kept {path}: it has been edited. --overwrite would replace it.")
            if task.outputs.blocked:
                task.failure = task.outputs.obstacle
        if task.failure:
            say(f"Failed: {task.described}: {task.failure}")
            self._report.note(task, None, say)
            return
        if task.outputs and task.outputs.is_subtitled:
            self.done["subtitled"] += 1
            task.is_passed_over = True
            return
        if result and not result.segments and task.wanted.beside:
            say(f"No speech was found in {label}.")
        self.done["name" if task.is_named_again else action] += 1
        if result:
            wanted = task.wanted
            for warning in with_format_warnings(result, wanted.formats, wanted.layout).warnings:
                say(f"Warning: {label}: {warning}")
        self._report.note(task, result, say)
