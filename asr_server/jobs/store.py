"""The table of jobs. Each change states what it expects of the row, so replicas need no locks.

Every queued job has a task in the queue, and every running job has a replica. All methods block.
"""

import time
from collections.abc import Collection
from typing import Any, get_args

import sqlalchemy as sa

from asr_server.errors import UnknownJob
from asr_server.jobs.job import ID, UNFINISHED, Job, Status
from asr_server.jobs.queue import Lane, Queue

_JSON = ("metadata", "warnings", "error")
JOBS = sa.table(
    "asr_jobs", *(sa.column(n, sa.JSON if n in _JSON else None) for n in Job.model_fields)
)
_HIDDEN = ("uploading", "erasing")

Condition = sa.ColumnElement[bool]


def lane_of(job: Job) -> Lane:
    return "long" if job.is_long else "short"


class Store:
    def __init__(self, engine: sa.Engine, queue: Queue, retention_hours: float) -> None:
        self._engine, self._queue, self._retention = engine, queue, 3600 * retention_hours

    def find(self, job_id: str) -> Job | None:
        return next(iter(self._select(JOBS.c.id == job_id)), None)

    def owned(self, owner: str, job_id: str) -> Job:
        job = self.find(job_id) if ID.fullmatch(job_id) else None
        if not job or job.owner != owner or job.status not in get_args(Status):
            raise UnknownJob(
                "There is no such job for this key. It may have expired or been deleted. "
                "GET /v1/audio/jobs lists those that there are."
            )
        return job

    def with_key(self, owner: str, key: str) -> list[Job]:
        return self._select(JOBS.c.owner == owner, JOBS.c.idempotency_key == key)

    def page(
        self, owner: str, status: Status | None, after: str | None, ascending: bool, limit: int
    ) -> list[Job]:
        id, shown = JOBS.c.id, JOBS.c.status == status if status else JOBS.c.status.not_in(_HIDDEN)
        later = [id > after if ascending else id < after] if after else []
        order = id.asc() if ascending else id.desc()
        return self._select(JOBS.c.owner == owner, shown, *later, order=order, limit=limit)

    def tally(self, status: Status) -> tuple[int, float | None]:
        """How many there are, and when the oldest was created."""
        query = sa.select(sa.func.count(), sa.func.min(JOBS.c.created_at))
        with self._engine.connect() as connection:
            count, oldest = connection.execute(query.where(JOBS.c.status == status)).one()
        return count, oldest

    def reserve(self, job: Job) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.insert(JOBS).values(job.model_dump()))

    def accept(self, job: Job, key: str | None) -> Job | None:
        """Raises IntegrityError if the owner has another job with that key."""
        conditions = [JOBS.c.id == job.id, JOBS.c.status == "uploading"]
        return self._change(conditions, status="queued", idempotency_key=key)

    def start(self, job_id: str, replica: str, attempt: str) -> Job | None:
        # The attempt is there already if the reply to an earlier call was lost.
        is_free = sa.or_(JOBS.c.status == "queued", self._held(job_id, attempt))
        return self._change(
            [JOBS.c.id == job_id, is_free],
            status="running",
            replica=replica,
            attempt=attempt,
            started_at=sa.func.coalesce(JOBS.c.started_at, time.time()),
            fruitless_starts=JOBS.c.fruitless_starts + 1,
        )

    def advance(self, job: Job, seconds: float) -> None:
        self._change(
            [self._held(job.id, job.attempt)], processed_seconds=seconds, fruitless_starts=0
        )

    def running_attempts(self, ids: Collection[str]) -> set[str | None]:
        return {job.attempt for job in self._select(JOBS.c.id.in_(ids), JOBS.c.status == "running")}

    def finish(self, job: Job, status: Status, **values: Any) -> Job | None:
        return self._end(self._held(job.id, job.attempt), status, values)

    def cancel(self, job: Job) -> Job | None:
        return self._end(
            sa.and_(JOBS.c.id == job.id, JOBS.c.status.in_(UNFINISHED)), "cancelled", {}
        )

    def revise(self, job: Job, correction: str) -> Job | None:
        """A transcript that someone is working on does not expire."""
        same = [JOBS.c.id == job.id, JOBS.c.status == "completed", JOBS.c.revision == job.revision]
        expiry = time.time() + self._retention
        return self._change(
            same, revision=job.revision + 1, correction=correction, expires_at=expiry
        )

    def release(self, replica: str, is_blameless: bool) -> None:
        """Queue the jobs of a replica that has stopped, and give up its uploads."""
        own = JOBS.c.replica == replica
        self._change([own, JOBS.c.status == "uploading"], status="erasing")
        self._change(
            [own, JOBS.c.status == "running"],
            status="queued",
            fruitless_starts=JOBS.c.fruitless_starts - int(is_blameless),
        )

    def at_work(self) -> list[Job]:
        return self._select(JOBS.c.status.in_(["uploading", "running"]))

    def hide(self, job: Job) -> Job | None:
        """The first step of erasing it. An upload that has since been accepted stays."""
        still = [JOBS.c.status == "uploading"] if job.status == "uploading" else []
        return self._change([JOBS.c.id == job.id, *still], status="erasing", idempotency_key=None)

    def to_erase(self, limit: int) -> list[Job]:
        self._change(
            [JOBS.c.expires_at < time.time()],
            status="erasing",
            idempotency_key=None,
            expires_at=None,
        )
        return self._select(JOBS.c.status == "erasing", limit=limit)

    def remove(self, job: Job) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.delete(JOBS).where(JOBS.c.id == job.id))

    def retry_webhook(self, job: Job, tries: int, delay: float) -> None:
        with self._engine.begin() as connection:
            self._queue.add(connection, "webhooks", job.id, tries, delay)

    def _held(self, job_id: str, attempt: str | None) -> Condition:
        return sa.and_(JOBS.c.id == job_id, JOBS.c.attempt == attempt, JOBS.c.status == "running")

    def _end(self, condition: Condition, status: Status, values: dict[str, Any]) -> Job | None:
        now = time.time()
        times = {"finished_at": now, "expires_at": now + self._retention}
        return self._change([condition], status=status, **times, **values)

    def _change(self, conditions: list[Condition], **values: Any) -> Job | None:
        """Also enqueues whatever the new status calls for. Returns a changed job, if any."""
        statement = sa.update(JOBS).where(*conditions).values(values).returning(JOBS)
        lanes: set[Lane] = set()
        with self._engine.begin() as connection:
            jobs = [Job(**row) for row in connection.execute(statement).mappings().all()]
            for job in jobs:
                if values.get("status") == "queued":
                    self._queue.add(connection, lane_of(job), job.id)
                    lanes.add(lane_of(job))
                elif job.webhook_url and "finished_at" in values:
                    self._queue.add(connection, "webhooks", job.id)
                    lanes.add("webhooks")
        for lane in lanes:
            self._queue.wake(lane)
        return next(iter(jobs), None)

    def _select(
        self, *conditions: Condition, order: Any = None, limit: int | None = None
    ) -> list[Job]:
        query = sa.select(JOBS).where(*conditions).order_by(order).limit(limit)
        with self._engine.connect() as connection:
            return [Job(**row) for row in connection.execute(query).mappings()]
