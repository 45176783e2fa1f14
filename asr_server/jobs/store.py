"""The table of jobs, which is also their queue. All methods block.

Each change states what it expects of the row, so replicas need no locks.
"""

import time
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from asr_server.errors import UnknownJob
from asr_server.jobs.job import ID, UNFINISHED, Job, Status

DEFAULT_RETENTION_HOURS = 168

_JSON = ("metadata", "warnings", "error")
JOBS = sa.table(
    "asr_jobs", *(sa.column(n, sa.JSON if n in _JSON else None) for n in Job.model_fields)
)
_CORRECTIONS = sa.table("asr_corrections", *map(sa.column, ("job_id", "segment", "body")))
_PUT_CORRECTION = sa.text(
    "INSERT INTO asr_corrections VALUES (:job_id, :segment, :body) "
    "ON CONFLICT (job_id, segment) DO UPDATE SET body = excluded.body"
)

Condition = sa.ColumnElement[bool]


def is_shown() -> Condition:
    """Whether callers can see a job.

    A job is gone from its time of expiry on, also while a full disk keeps its row.
    """
    is_current = sa.or_(JOBS.c.expires_at.is_(None), JOBS.c.expires_at >= time.time())
    return sa.and_(JOBS.c.status.not_in(["uploading", "erasing"]), is_current)


class Store:
    def __init__(self, engine: sa.Engine, retention_hours: float | None) -> None:
        """`retention_hours` is the operator's, and applies to every job."""
        self.engine, self._retention_hours = engine, retention_hours

    def select(
        self, *conditions: Condition, order: Any = None, limit: int | None = None
    ) -> list[Job]:
        query = sa.select(JOBS).where(*conditions).order_by(order).limit(limit)
        with self.engine.connect() as connection:
            return [Job(**row) for row in connection.execute(query).mappings()]

    def change(self, *conditions: Condition, **values: Any) -> Job | None:
        """Update the rows that meet the conditions, and return one of them."""
        statement = sa.update(JOBS).where(*conditions).values(values).returning(JOBS)
        with self.engine.begin() as connection:
            rows = connection.execute(statement).mappings().all()
        return Job(**rows[0]) if rows else None

    # What callers see.

    def find(self, job_id: str) -> Job | None:
        return next(iter(self.select(JOBS.c.id == job_id)), None)

    def owned(self, owner: str, job_id: str) -> Job:
        own = JOBS.c.id == job_id, JOBS.c.owner == owner, is_shown()
        if ID.fullmatch(job_id) and (found := self.select(*own)):
            return found[0]
        raise UnknownJob(
            "There is no such job for this key. It may have expired or been deleted. "
            "GET /v1/audio/jobs lists those that there are."
        )

    def with_key(self, owner: str, key: str) -> list[Job]:
        return self.select(JOBS.c.owner == owner, JOBS.c.idempotency_key == key, is_shown())

    def page(
        self, owner: str, status: Status | None, after: str | None, ascending: bool, limit: int
    ) -> list[Job]:
        id, conditions = JOBS.c.id, [JOBS.c.owner == owner, is_shown()]
        if status:
            conditions.append(JOBS.c.status == status)
        if after:
            conditions.append(id > after if ascending else id < after)
        return self.select(*conditions, order=id.asc() if ascending else id.desc(), limit=limit)

    def rename(self, job: Job, filename: str) -> Job:
        return self.change(JOBS.c.id == job.id, filename=filename, is_indexed=False) or job

    def tally(self, status: Status) -> tuple[int, float | None]:
        """How many there are, and when the oldest was queued."""
        query = sa.select(sa.func.count(), sa.func.min(JOBS.c.touched_at))
        with self.engine.connect() as connection:
            count, oldest = connection.execute(query.where(JOBS.c.status == status)).one()
        return count, oldest

    # Into the queue.

    def reserve(self, job: Job) -> None:
        with self.engine.begin() as connection:
            connection.execute(sa.insert(JOBS).values(job.model_dump()))

    def accept(self, job: Job, key: str | None) -> Job | None:
        """Queue a job whose upload is complete.

        Raises IntegrityError if the owner has another job with that key.
        """
        if key:  # an expired job that is not yet erased gives its key up
            taken = JOBS.c.owner == job.owner, JOBS.c.idempotency_key == key
            self.change(*taken, JOBS.c.expires_at < time.time(), idempotency_key=None)
        conditions = JOBS.c.id == job.id, JOBS.c.status == "uploading"
        return self.change(*conditions, status="queued", idempotency_key=key, replica=None)

    def retry(self, job: Job, **values: Any) -> Job | None:
        same = JOBS.c.id == job.id, JOBS.c.status == "failed", JOBS.c.retries == job.retries
        return self.change(
            *same,
            is_shown(),
            status="queued",
            retries=job.retries + 1,
            touched_at=time.time(),
            unexplained_faults=0,
            **dict.fromkeys(("fruitless_starts", "faults", "not_before", "processed_seconds"), 0),
            **dict.fromkeys(("error", "started_at", "finished_at", "expires_at", "webhook_due_at")),
            **values,
        )

    # Work.

    def claim(
        self, is_long: bool, replica: str, attempt: str, most_starts: int | None = None
    ) -> Job | None:
        """Start the lane's oldest job that is due, and has no more fruitless starts than that."""
        due = [JOBS.c.status == "queued", JOBS.c.not_before <= time.time()]
        if most_starts is not None:
            due.append(JOBS.c.fruitless_starts <= most_starts)
        oldest = sa.select(JOBS.c.id).where(*due, JOBS.c.is_long == is_long)
        oldest = oldest.order_by(JOBS.c.touched_at).limit(1).with_for_update(skip_locked=True)
        return self.change(
            JOBS.c.id == oldest.correlate(None).scalar_subquery(),
            status="running",
            replica=replica,
            attempt=attempt,
            started_at=sa.func.coalesce(JOBS.c.started_at, time.time()),
            fruitless_starts=JOBS.c.fruitless_starts + 1,
        )

    def running_on(self, replica: str) -> list[Job]:
        return self.select(JOBS.c.replica == replica, JOBS.c.status == "running")

    def advance(self, job: Job, seconds: float) -> None:
        progress = {"processed_seconds": seconds, "fruitless_starts": 0, "faults": 0}
        self.change(_is_held(job), **progress, unexplained_faults=0, waits_for=None)

    def put_off(self, job: Job, seconds: float, cause: str | None) -> None:
        """Queue a running job again, after a fault that is not its own."""
        self.change(
            _is_held(job),
            status="queued",
            replica=None,
            not_before=time.time() + seconds,
            waits_for=cause,
            faults=JOBS.c.faults + 1,
            unexplained_faults=job.unexplained_faults,
            fruitless_starts=JOBS.c.fruitless_starts - 1,
        )

    def finish(self, job: Job, status: Status, **values: Any) -> Job | None:
        return self._end(_is_held(job), status, values)

    def cancel(self, job: Job, replica: str) -> Job | None:
        is_unfinished = sa.and_(JOBS.c.id == job.id, JOBS.c.status.in_(UNFINISHED))
        return self._end(is_unfinished, "cancelled", {"replica": replica})

    def release(self, replica: str, is_blameless: bool) -> None:
        """Queue the jobs of a replica that has stopped, and give up its uploads."""
        own = JOBS.c.replica == replica
        self.change(own, JOBS.c.status == "uploading", status="erasing")
        starts = JOBS.c.fruitless_starts - int(is_blameless)
        self.change(
            own, JOBS.c.status == "running", status="queued", fruitless_starts=starts, replica=None
        )

    def at_work(self) -> list[Job]:
        return self.select(JOBS.c.status.in_(["uploading", "running"]))

    # Corrections. Each is the JSON of one segment's, by that segment's number.

    def corrections(self, job: Job, segments: Collection[int] | None = None) -> dict[int, str]:
        query = sa.select(_CORRECTIONS).where(_CORRECTIONS.c.job_id == job.id)
        if segments is not None:
            query = query.where(_CORRECTIONS.c.segment.in_(segments))
        with self.engine.connect() as connection:
            return {row.segment: row.body for row in connection.execute(query)}

    def size_of_corrections(self, job: Job) -> int:
        query = sa.select(sa.func.sum(sa.func.length(_CORRECTIONS.c.body)))
        with self.engine.connect() as connection:
            return connection.scalar(query.where(_CORRECTIONS.c.job_id == job.id)) or 0

    def revise(self, job: Job, corrections: Mapping[int, str]) -> bool:
        """Store an edit, unless another came first. A corrected job is kept."""
        now = time.time()
        kept = {"keep": True, "touched_at": now, "expires_at": self._expiry(now, sa.true())}
        changed = {"revision": job.revision + 1, "is_indexed": False}
        return self.put_corrections(job, corrections, **changed, **kept)

    def put_corrections(self, job: Job, corrections: Mapping[int, str], **values: Any) -> bool:
        same = JOBS.c.id == job.id, JOBS.c.revision == job.revision, is_shown()
        rows = [{"job_id": job.id, "segment": n, "body": body} for n, body in corrections.items()]
        with self.engine.begin() as connection:
            if not connection.execute(sa.update(JOBS).where(*same).values(values)).rowcount:
                return False
            if rows:
                connection.execute(_PUT_CORRECTION, rows)
        return True

    # Expiry.

    def apply_retention(self) -> None:
        """Give the stored jobs the expiry that the settings call for now.

        The default moves no date forward, so a start that lacks the settings erases nothing early.
        """
        ended = JOBS.c.finished_at.is_not(None)
        affected = ended if self._retention_hours else sa.and_(ended, JOBS.c.keep == sa.true())
        expiry = self._expiry(JOBS.c.touched_at, sa.true())
        statement = sa.update(JOBS).where(affected, JOBS.c.expires_at.is_distinct_from(expiry))
        with self.engine.begin() as connection:
            connection.execute(statement.values(expires_at=expiry))

    def _expiry(self, touched_at: Any, is_kept: Condition) -> Any:
        if self._retention_hours:
            return touched_at + 3600 * self._retention_hours
        return sa.case((is_kept, sa.null()), else_=touched_at + 3600.0 * DEFAULT_RETENTION_HOURS)

    def _end(self, condition: Condition, status: Status, values: dict[str, Any]) -> Job | None:
        """End a job.

        Its event falls due in the same statement, so that a crash cannot lose that.
        """
        now = time.time()
        return self.change(
            condition,
            status=status,
            finished_at=now,
            touched_at=now,
            expires_at=self._expiry(now, JOBS.c.keep == sa.true()),
            waits_for=None,
            is_indexed=False,
            webhook_tries=0,
            webhook_due_at=sa.case((JOBS.c.webhook_url.is_not(None), now)),
            **values,
        )


def _is_held(job: Job) -> Condition:
    return sa.and_(JOBS.c.id == job.id, JOBS.c.attempt == job.attempt, JOBS.c.status == "running")
