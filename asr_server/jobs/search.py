"""Full-text search over jobs, on SQLite's FTS5 or PostgreSQL's tsvector. All methods block.

A passage's id is its job's serial, and then its place in the job. Serials follow the jobs' order,
so a search reads only as far as its page is full.
"""

from collections.abc import Sequence
from itertools import islice

import sqlalchemy as sa

from asr_server.errors import InvalidOption
from asr_server.jobs.job import Hit, Job, Status
from asr_server.jobs.passages import Passage, digest, hit_in
from asr_server.jobs.store import JOBS, Condition, Store, is_shown
from asr_server.text import search_terms

PLACES = 2**20  # passages of one job
MOST_HITS, MOST_TERMS = 5, 64
AT_A_TIME = 200  # passages. For rarer words, PostgreSQL reads all that match for each such batch

_PASSAGES = sa.table("asr_passages", *map(sa.column, ("id", "job_id", "terms", "body")))
_FTS = sa.table("asr_search", sa.column("rowid"), sa.column("terms"))


class Search:
    def __init__(self, store: Store) -> None:
        self._store, self._is_sqlite = store, store.engine.name == "sqlite"

    def stale(self, *conditions: Condition, limit: int) -> list[Job]:
        """The jobs that have changed since they were indexed, the newest first."""
        is_stale: Condition = sa.literal_column("NOT asr_jobs.is_indexed")  # as in its index
        wanted = (is_stale, is_shown(), *conditions)
        return self._store.select(*wanted, order=JOBS.c.id.desc(), limit=limit)

    def put(self, job: Job, passages: Sequence[Passage]) -> None:
        """Index a job, unless it has changed again."""
        decisive = ("id", "owner", "status", "revision", "filename")
        same = [JOBS.c[name] == getattr(job, name) for name in decisive]
        with self._store.engine.begin() as connection:
            if not connection.execute(
                sa.update(JOBS).where(*same).values(is_indexed=True)
            ).rowcount:
                return
            own = sa.select(_PASSAGES.c.id, _PASSAGES.c.body).where(_PASSAGES.c.job_id == job.id)
            first = min((row.id for row in connection.execute(own)), default=None)
            first = self._free_serial(connection, job.id) * PLACES if first is None else first
            connection.execute(sa.delete(_PASSAGES).where(_PASSAGES.c.job_id == job.id))
            tags = " ".join(map(digest, _tags(job.owner, job.status)))
            rows = [
                {"id": id, "job_id": job.id, "terms": self._vector(f"{tags} {terms}"), "body": body}
                for id, (terms, body) in enumerate(passages[:PLACES], first)
            ]
            connection.execute(sa.insert(_PASSAGES), rows)

    def page(
        self, owner: str, query: str, status: Status | None, after: str | None, up: bool, limit: int
    ) -> list[tuple[Job, list[Hit]]]:
        """The jobs in whose name, or in one of whose passages, all of the query's words are."""
        phrases = search_terms.phrases(query)
        if sum(map(len, phrases)) > MOST_TERMS:
            raise InvalidOption(f"q has over {MOST_TERMS} words. Search for fewer.", "q")
        if not phrases:
            return []
        id, matching = self._matching([*((tag,) for tag in _tags(owner, status)), *phrases])
        ids = matching.with_only_columns(id, _PASSAGES.c.job_id).order_by(id if up else id.desc())
        owned = [JOBS.c.owner == owner, is_shown(), *([JOBS.c.status == status] if status else [])]
        jobs: dict[int, Job] = {}  # by serial
        with self._store.engine.connect() as connection:
            last = self._serial(connection, after) if after else None
            while len(jobs) < limit:
                beyond = [] if last is None else [_beyond(id, last, up)]
                rows = connection.execute(ids.where(*beyond).limit(AT_A_TIME)).all()
                serials = {job_id: passage // PLACES for passage, job_id in rows}
                shown = connection.execute(sa.select(JOBS).where(JOBS.c.id.in_(serials), *owned))
                jobs |= {serials[row["id"]]: Job(**row) for row in shown.mappings()}
                if len(rows) < AT_A_TIME:
                    break
                last = rows[-1][0] // PLACES

            def hits(serial: int) -> list[Hit]:
                own = matching.where(id >= _first_id(serial), id < _first_id(serial + 1))
                bodies = connection.scalars(own.order_by(id).limit(2 * MOST_HITS + 1)).all()
                found = (hit_in(body, phrases) for body in bodies if body)
                return list(islice(filter(None, found), MOST_HITS))

            return [(jobs[each], hits(each)) for each in sorted(jobs, reverse=not up)[:limit]]

    def _matching(
        self, phrases: Sequence[tuple[str, ...]]
    ) -> tuple[sa.ColumnElement[int], sa.Select[str]]:
        """The id to order by, and the bodies of the passages that have all the phrases."""
        digests = [list(map(digest, phrase)) for phrase in phrases]
        found = sa.select(_PASSAGES.c.body)
        if self._is_sqlite:
            query = " ".join('"{}"'.format(" ".join(phrase)) for phrase in digests)
            both = _FTS.join(_PASSAGES, _FTS.c.rowid == _PASSAGES.c.id, isouter=True)
            return _FTS.c.rowid, found.select_from(both).where(_FTS.c.terms.op("MATCH")(query))
        query = " & ".join(" <-> ".join(phrase) for phrase in digests)
        # Only digests are in it. A literal lets the planner tell rare terms from common ones.
        return _PASSAGES.c.id, found.where(sa.text(f"terms @@ '{query}'::tsquery"))

    def _vector(self, terms: str) -> str:
        if self._is_sqlite:
            return terms
        return " ".join(f"{term}:{place}" for place, term in enumerate(terms.split()[:16_000], 1))

    def _serial(self, connection: sa.Connection, job_id: str) -> int:
        own = sa.select(sa.func.min(_PASSAGES.c.id)).where(_PASSAGES.c.job_id == job_id)
        first = connection.scalar(own)
        return _serial_by_time(job_id) if first is None else int(first) // PLACES

    def _free_serial(self, connection: sa.Connection, job_id: str) -> int:
        serial = _serial_by_time(job_id)
        while connection.scalar(sa.select(_PASSAGES.c.id).where(_PASSAGES.c.id == serial * PLACES)):
            serial += 1
        return serial


def _tags(owner: str, status: str | None) -> list[str]:
    """Terms by which a search skips the passages of other jobs. No word has a space.

    All statuses but `completed` share one, since a job is not indexed again between them.
    """
    return [f"owner {owner}", *([] if status in (None, "completed") else ["not completed"])]


def _serial_by_time(job_id: str) -> int:
    """About the milliseconds in a job's id."""
    return min(int(job_id[4:18], 16) >> 10, 2**42)


def _beyond(id: sa.ColumnElement[int], serial: int, up: bool) -> Condition:
    return id >= _first_id(serial + 1) if up else id < _first_id(serial)


def _first_id(serial: int) -> sa.ColumnElement[int]:
    """As a literal. With a parameter, PostgreSQL soon settles on a plan that reads every match."""
    return sa.literal(serial * PLACES, sa.BigInteger, literal_execute=True)
