"""Take a job in, and erase one. All methods block."""

import hashlib
import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from asr_server.audio.length import header_seconds, is_long
from asr_server.errors import Conflict, DiskFull, JobsUnavailable, Overloaded
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import Job, Submission, new_id
from asr_server.jobs.store import Store
from asr_server.jobs.webhooks import allowed_url
from asr_server.settings import Settings

NO_ROOM = (
    "The server has no room for another job. Delete finished jobs, or try again later. Its "
    "operator can free space in data_dir."
)

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, settings: Settings, store: Store, root: Path, replica: str) -> None:
        self._settings, self._store, self._root, self._replica = settings, store, root, replica
        self._uploading: dict[str, int] = {}  # bytes, by job
        self._unerasable: set[str] = set()

    def submit(self, given: Submission) -> Job:
        """It returns once the job would survive a power cut."""
        if given.webhook_url:
            allowed_url(given.webhook_url, self._settings.webhook_hosts)
        key = given.idempotency_key
        fingerprint = given.fingerprint() if key else None
        if earlier := self._earlier(given, fingerprint):
            return earlier
        job = self._job(given, fingerprint)
        self._uploading[job.id] = given.audio.seek(0, os.SEEK_END)
        accepted = None
        try:
            self._require_room()
            self._store.reserve(job)
            Folder(self._root, job.id).create(given.audio, given.request)
            with suppress(IntegrityError):  # a request with the same key was quicker
                accepted = self._store.accept(job, _digest(key) if key else None)
        finally:
            del self._uploading[job.id]
            if not accepted:
                with suppress(SQLAlchemyError, OSError):  # `sweep` will do it then
                    self.erase(job)
        if found := accepted or self._earlier(given, fingerprint):
            return found
        raise JobsUnavailable("The upload was interrupted on the server. Send it again.")

    def with_key(self, owner: str, key: str) -> list[Job]:
        return self._store.with_key(owner, _digest(key))

    def erase(self, job: Job) -> None:
        if self._store.hide(job):
            self._remove(job)

    def sweep(self) -> None:
        """Erase what has expired, and what a failure left half stored or half erased."""
        for job in self._store.at_work():
            is_own = job.status == "uploading" and job.replica == self._replica
            if is_own and job.id not in self._uploading:
                self._store.hide(job)
        for job in self._store.to_erase(limit=200 + len(self._unerasable)):
            try:
                self._remove(job)
            except OSError as error:
                if job.id not in self._unerasable:
                    log.error("The files of %s cannot be erased: %s.", job.id, error.strerror)
                self._unerasable.add(job.id)

    def _remove(self, job: Job) -> None:
        Folder(self._root, job.id).erase()
        self._store.remove(job)

    def _earlier(self, given: Submission, fingerprint: str | None) -> Job | None:
        found = self.with_key(given.owner, given.idempotency_key) if given.idempotency_key else []
        if found and found[0].fingerprint != fingerprint:
            raise Conflict(
                f"This Idempotency-Key belongs to {found[0].id}, which has another recording or "
                "other fields. Use a new key for a new job."
            )
        return next(iter(found), None)

    def _job(self, given: Submission, fingerprint: str | None) -> Job:
        duration = header_seconds(given.audio)
        return Job(
            id=new_id(),
            owner=given.owner,
            status="uploading",
            task=given.task,
            model=given.model,
            filename="".join(filter(str.isprintable, given.filename[:255])),
            is_long=is_long(given.audio, duration),
            created_at=time.time(),
            duration=duration,
            metadata=given.metadata,
            webhook_url=given.webhook_url,
            fingerprint=fingerprint,
            replica=self._replica,
            warnings=given.warnings,
        )

    def _require_room(self) -> None:
        sizes, most = list(self._uploading.values()), self._settings.max_queued_jobs
        if self._store.tally("queued")[0] + len(sizes) > most:
            raise Overloaded(f"The queue is full (max_queued_jobs is {most}). Try again later.")
        # What stays free is for the transcripts of the jobs that are in.
        if (
            shutil.disk_usage(self._root).free - sum(sizes)
            < self._settings.min_free_disk_mb * 2**20
        ):
            raise DiskFull(NO_ROOM)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
