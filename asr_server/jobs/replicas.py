"""Notice that a replica has died, and give its work to the others. All methods block."""

import logging
import time

import sqlalchemy as sa

from asr_server.jobs.queue import Queue
from asr_server.jobs.store import Store

SILENT_SECONDS = 20
_LEFT = -1  # in place of the count of a replica that stopped in good order

_REPLICAS = sa.table("asr_replicas", sa.column("id"), sa.column("beats"))

log = logging.getLogger(__name__)


class Replicas:
    """Each counts up a row of its own. Silence is timed by the watcher, so clocks need not agree.

    Taking a slow replica for dead costs only work: it can no longer change the jobs that it had.
    """

    def __init__(self, engine: sa.Engine, store: Store, queue: Queue, own: str) -> None:
        self._engine, self._store, self._queue, self._own = engine, store, queue, own
        # One server at a time holds an SQLite file, so any other in it has ended.
        self._patience = 0 if engine.name == "sqlite" else SILENT_SECONDS
        self._seen: dict[str, tuple[int | None, float]] = {}  # the count, and since when

    def beat(self) -> None:
        with self._engine.begin() as connection:
            update = sa.update(_REPLICAS).values(beats=_REPLICAS.c.beats + 1)
            if not connection.execute(update.where(_REPLICAS.c.id == self._own)).rowcount:
                connection.execute(sa.insert(_REPLICAS).values(id=self._own, beats=0))

    def recover_dead(self) -> None:
        counts: dict[str, int | None] = {job.replica or "": None for job in self._store.at_work()}
        with self._engine.connect() as connection:
            counts |= {row.id: row.beats for row in connection.execute(sa.select(_REPLICAS))}
        counts.pop(self._own, None)
        now, before, self._seen = time.monotonic(), self._seen, {}
        for replica, count in counts.items():
            earlier, since = before.get(replica, (count, now))
            self._seen[replica] = count, since if count == earlier else now
            if count == _LEFT or now - self._seen[replica][1] >= self._patience:
                self._recover(replica)

    def start_afresh(self) -> None:
        """After an outage, in which the others could not count either."""
        self._seen.clear()

    def leave(self) -> None:
        self._store.release(self._own, is_blameless=True)
        with self._engine.begin() as connection:
            own = _REPLICAS.c.id == self._own
            connection.execute(sa.update(_REPLICAS).where(own).values(beats=_LEFT))

    def _recover(self, replica: str) -> None:
        log.debug("Taking over from the replica %s.", replica)
        self._store.release(replica, is_blameless=False)
        self._queue.recover(replica)
        with self._engine.begin() as connection:
            connection.execute(sa.delete(_REPLICAS).where(_REPLICAS.c.id == replica))
