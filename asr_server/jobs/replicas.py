"""Notice that a replica has died, and give its work to the others. All methods block."""

import logging
import time

import sqlalchemy as sa

from asr_server.jobs.store import Store

SILENT_SECONDS = 20

_REPLICAS = sa.table("asr_replicas", sa.column("id"), sa.column("beats"))

log = logging.getLogger(__name__)


class Replicas:
    """The replicas' heartbeats.

    Each counts up a row of its own. Silence is timed by the watcher, so clocks need not agree.

    Taking a slow replica for dead costs only work: it can no longer change the jobs that it had.
    """

    def __init__(self, store: Store, own: str) -> None:
        self._engine, self._store, self._own = store.engine, store, own
        # One server at a time holds an SQLite file, so any other in it has ended, and none counts.
        self._is_alone = store.engine.name == "sqlite"
        self._seen: dict[str, tuple[int | None, float]] = {}  # the count, and since when

    def beat(self) -> None:
        if self._is_alone:
            return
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
            if self._is_alone or now - self._seen[replica][1] >= SILENT_SECONDS:
                self._recover(replica)

    def start_afresh(self) -> None:
        """Forget how long each replica has been silent. In an outage, none could count."""
        self._seen.clear()

    def leave(self) -> None:
        self._store.release(self._own, is_blameless=True)
        self._forget(self._own)

    def _recover(self, replica: str) -> None:
        log.debug("Taking over from the replica %s.", replica)
        self._store.release(replica, is_blameless=False)
        self._forget(replica)

    def _forget(self, replica: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.delete(_REPLICAS).where(_REPLICAS.c.id == replica))
