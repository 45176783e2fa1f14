"""A completed job's transcript: the original, and corrections that are kept apart from it."""

import secrets
from contextlib import suppress
from pathlib import Path

from asr_server.editing.corrections import Correction, corrected, renamed
from asr_server.errors import Conflict, InvalidOption, TooLarge
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import UNFINISHED, Edit, Job
from asr_server.jobs.store import Store
from asr_server.transcript import Transcript

MOST_ADDED_CHARACTERS = 2000  # to one segment
MOST_NAME_CHARACTERS = 100


class Transcripts:
    """All methods block."""

    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root = store, root

    def read(self, owner: str, job_id: str, original: bool = False) -> tuple[Job, Transcript]:
        job, transcript, corrections = self._stored(owner, job_id)
        return job, transcript if original else corrected(transcript, corrections)

    def correct(self, owner: str, job_id: str, edit: Edit) -> tuple[Job, Transcript]:
        """Returns the segments that the edit has changed, apart from any that it has emptied."""
        job, original, before = self._stored(owner, job_id)
        stale = Conflict(
            f"The transcript has been corrected since revision {edit.revision}. Read it again, and "
            "make the edit on that.",
            "revision",
        )
        if edit.revision != job.revision:
            raise stale
        corrections = _with_edit(original, before, edit)
        folder, name = Folder(self._root, job.id), secrets.token_hex(8)
        folder.write_corrections(name, corrections)
        changed = self._store.revise(job, name)
        folder.remove_corrections(job.correction if changed else name)
        if not changed:
            raise stale
        touched = {n for n, correction in corrections.items() if correction != before.get(n)}
        now = corrected(original, {n: corrections[n] for n in touched})
        segments = tuple(segment for segment in now.segments if segment.number in touched)
        return changed, Transcript(segments, now.duration)

    def _stored(self, owner: str, job_id: str) -> tuple[Job, Transcript, dict[int, Correction]]:
        def read() -> tuple[Job, Transcript, dict[int, Correction]]:
            job = _completed(self._store.owned(owner, job_id))
            folder = Folder(self._root, job.id)
            corrections = folder.corrections(job.correction) if job.correction else {}
            return job, folder.transcript(job.attempt or ""), corrections

        with suppress(FileNotFoundError):  # another request has just corrected or deleted it
            return read()
        return read()


def _completed(job: Job) -> Job:
    if job.status in UNFINISHED:
        raise Conflict(f"The job is {job.status}. Ask again once its status is completed.")
    if job.status != "completed":
        cause = job.error.message if job.error else "It was cancelled. Send the recording again."
        raise Conflict(f"The job has no transcript. {cause}")
    return job


def _with_edit(
    original: Transcript, before: dict[int, Correction], edit: Edit
) -> dict[int, Correction]:
    corrections = dict(before)

    def change(number: int, **given: str | None) -> None:
        most = {"text": len(original.segments[number].text) + MOST_ADDED_CHARACTERS}
        for name, value in given.items():
            if value and len(value) > most.get(name, MOST_NAME_CHARACTERS):
                raise TooLarge(
                    f"The {name} of segment {number} is too long. Shorten it.", "segments"
                )
        update = {name: value for name, value in given.items() if value is not None}
        corrections[number] = corrections.get(number, Correction()).model_copy(update=update)

    for segment in edit.segments:
        if not 0 <= segment.id < len(original.segments):
            raise InvalidOption(
                f"There is no segment {segment.id}. The ids are those of verbose_json.", "segments"
            )
        change(segment.id, text=segment.text, speaker=segment.speaker)
    if edit.speakers:
        speakers = {n: Correction(speaker=each.speaker) for n, each in corrections.items()}
        now = corrected(original, speakers)
        for old, new in zip(now.segments, renamed(now, edit.speakers).segments, strict=True):
            if old.speaker != new.speaker and old.number is not None:
                change(old.number, speaker=new.speaker or "")
    return corrections
