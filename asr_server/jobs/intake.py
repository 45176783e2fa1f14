"""Take a job into the queue, for the first time or again. All methods block."""

import hashlib
import os
import secrets
import shutil
import time
from contextlib import suppress

from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from asr_server.audio.length import header_seconds, is_long
from asr_server.errors import Conflict, DiskFull, JobsUnavailable, Overloaded
from asr_server.jobs.eraser import Eraser
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import Job, Order, Submission, new_id, shown_name
from asr_server.jobs.outages import NO_ROOM
from asr_server.jobs.receivers import Receivers
from asr_server.jobs.store import Store
from asr_server.settings import Settings


class Intake:
    def __init__(
        self, settings: Settings, store: Store, eraser: Eraser, receivers: Receivers, replica: str
    ) -> None:
        self._settings, self._store, self._eraser = settings, store, eraser
        self._receivers, self._replica = receivers, replica
        self._root = settings.data_folder / "jobs"
        self._uploading: dict[str, int] = {}  # bytes, by job

    def submit(self, given: Submission) -> Job:
        """Store and queue a job. It returns once the job would survive a power cut."""
        self._check_webhook(given.caller.owner, given.order)
        key = given.idempotency_key
        fingerprint = given.fingerprint() if key else None
        if earlier := self._earlier(given, fingerprint):
            return earlier
        job = self._job(given, fingerprint)
        self._uploading[job.id] = job.audio_bytes or 0
        accepted = None
        try:
            self._require_room()
            self._store.reserve(job)
            Folder(self._root, job).create(given.audio, given.order.asked())
            with suppress(IntegrityError):  # a request with the same key was quicker
                accepted = self._store.accept(job, _digest(key) if key else None)
        finally:
            del self._uploading[job.id]
            if not accepted:
                with suppress(SQLAlchemyError, OSError):  # `sweep` will do it then
                    self._eraser.erase(job)
        if found := accepted or self._earlier(given, fingerprint):
            return found
        raise JobsUnavailable("The upload was interrupted on the server. Send it again.")

    def retry(self, job: Job, order: Order) -> Job:
        """Queue a failed job again. The windows that it finished count, if the options allow."""
        if order.webhook_url != job.webhook_url:  # the old one is checked as its event is sent
            self._check_webhook(job.owner, order)
        self._require_place(1)
        name = secrets.token_hex(8)
        folder = Folder(self._root, job.model_copy(update={"request": name}))
        folder.audio_status()
        folder.write_request(order.asked())
        if queued := self._store.retry(job, request=name, **order.columns()):
            return queued
        raise Conflict("The job has just been retried or deleted. Ask for its status.")

    def with_key(self, owner: str, key: str) -> list[Job]:
        return self._store.with_key(owner, _digest(key))

    def sweep(self) -> None:
        """Erase the uploads that a failure left half stored."""
        for job in self._store.at_work():
            is_own = job.status == "uploading" and job.replica == self._replica
            if is_own and job.id not in self._uploading:
                self._eraser.erase(job)

    def _check_webhook(self, owner: str, order: Order) -> None:
        if order.webhook_url:
            self._receivers.allowed_url(order.webhook_url)
            self._receivers.secrets_of(owner)

    def _earlier(self, given: Submission, fingerprint: str | None) -> Job | None:
        key = given.idempotency_key
        found = self.with_key(given.caller.owner, key) if key else []
        if found and found[0].fingerprint != fingerprint:
            raise Conflict(
                f"This Idempotency-Key belongs to {found[0].id}, which has another recording or "
                "other fields. Use a new key for a new job."
            )
        return next(iter(found), None)

    def _job(self, given: Submission, fingerprint: str | None) -> Job:
        duration, now = header_seconds(given.audio), time.time()
        return Job(
            id=new_id(),
            owner=given.caller.owner,
            key_digest=given.caller.key_digest,
            status="uploading",
            filename=shown_name(given.filename),
            is_long=is_long(given.audio, duration),
            audio_bytes=given.audio.seek(0, os.SEEK_END),
            created_at=now,
            touched_at=now,
            duration=duration,
            fingerprint=fingerprint,
            replica=self._replica,
            **given.order.columns(),
        )

    def _require_place(self, arriving: int) -> None:
        if self._store.tally("queued")[0] + arriving > (most := self._settings.max_queued_jobs):
            raise Overloaded(f"The queue is full (max_queued_jobs is {most}). Try again later.")

    def _require_room(self) -> None:
        sizes = list(self._uploading.values())
        self._require_place(len(sizes))
        # What stays free is for the transcripts of the jobs that are in.
        if (
            shutil.disk_usage(self._root).free - sum(sizes)
            < self._settings.min_free_disk_mb * 2**20
        ):
            raise DiskFull(NO_ROOM)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
