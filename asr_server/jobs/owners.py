"""Whose each job is. A job follows its key to a new name, and its name to a new key.

All functions block.
"""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from asr_server.jobs.store import JOBS, Condition, Store, is_shown
from asr_server.jobs.voices import VOICES
from asr_server.keyring import Caller
from asr_server.text import keys

KEYLESS = "@keyless"  # the label of the jobs that were sent to a server with no keys


def label(owner: str) -> str:
    """An owner as the operator sees and types it."""
    name, colon, digest = owner.partition(":")
    return f"{name}{colon}{digest[:8]}" or KEYLESS


def counts(store: Store) -> Counter[str]:
    """How many jobs each owner has."""
    query = sa.select(JOBS.c.owner, sa.func.count().label("jobs"))
    query = query.where(is_shown()).group_by(JOBS.c.owner)
    with store.engine.connect() as connection:
        return Counter({row.owner: row.jobs for row in connection.execute(query)})


def follow_keys(store: Store, callers: Collection[Caller]) -> None:
    """Bring the jobs in line with the keys that are valid now."""
    by_digest = {caller.key_digest: caller for caller in callers if caller.key_digest}
    by_owner = {caller.unnamed_owner: caller for caller in by_digest.values()}
    by_owner |= {caller.owner: caller for caller in by_digest.values()}
    with store.engine.begin() as connection:
        pairs = sa.union(*(sa.select(each.c.owner, each.c.key_digest) for each in (JOBS, VOICES)))
        for owner, digest in connection.execute(pairs).all():
            caller = by_digest.get(digest) or by_owner.get(owner)
            if caller and (caller.owner, caller.key_digest) != (owner, digest):
                same = JOBS.c.owner == owner, JOBS.c.key_digest.is_not_distinct_from(digest)
                _move(connection, sa.and_(*same), caller.owner, caller.key_digest)
                same = VOICES.c.owner == owner, VOICES.c.key_digest.is_not_distinct_from(digest)
                moved = {"owner": caller.owner, "key_digest": caller.key_digest}
                connection.execute(sa.update(VOICES).where(*same).values(moved))


def with_voices(store: Store) -> set[str]:
    with store.engine.connect() as connection:
        return set(connection.scalars(sa.select(VOICES.c.owner).distinct()))


def attach_keys(store: Store, callers: Collection[Caller]) -> None:
    """Have the jobs that were handed over to a name follow a key of that name."""
    digests = {caller.owner: caller.key_digest for caller in callers if caller.key_digest}
    loose = JOBS.c.key_digest.is_(None)
    for job in store.select(JOBS.c.owner.in_(digests), loose, limit=1):
        store.change(JOBS.c.owner == job.owner, loose, key_digest=digests[job.owner])


def hand_over(store: Store, ids: Collection[str], owner: str, key_digest: str | None) -> None:
    """Give these jobs to another owner.

    With no `key_digest`, the jobs follow the same key as another job of that owner.
    """
    with store.engine.begin() as connection:
        if owner.startswith(f"{keys.UNNAMED}:"):
            key_digest = owner.partition(":")[2]
        newest = (
            sa.select(JOBS.c.key_digest).where(JOBS.c.owner == owner).order_by(JOBS.c.id.desc())
        )
        key_digest = key_digest or connection.scalar(newest.limit(1))
        for job_id in ids:
            _move(connection, JOBS.c.id == job_id, owner, key_digest)


def hand_over_voices(store: Store, of: str, owner: str, key_digest: str | None) -> None:
    """`of` is the label of their present owner."""
    old = [each for each in with_voices(store) if label(each) == of]
    moved = sa.update(VOICES).where(VOICES.c.owner.in_(old))
    with store.engine.begin() as connection:
        connection.execute(moved.values(owner=owner, key_digest=key_digest))


def _move(connection: sa.Connection, which: Condition, owner: str, key_digest: str | None) -> None:
    """Change the owner of some jobs.

    Where both owners have used an Idempotency-Key, the new owner's job keeps it.
    """
    others = JOBS.alias("others")
    is_taken = sa.exists().where(
        others.c.idempotency_key == JOBS.c.idempotency_key,
        others.c.owner == owner,
        others.c.id != JOBS.c.id,
    )
    update = sa.update(JOBS).where(which)
    connection.execute(update.where(is_taken).values(idempotency_key=None))
    is_indexed = JOBS.c.is_indexed & (JOBS.c.owner == owner)  # the search knows each job's owner
    connection.execute(update.values(owner=owner, key_digest=key_digest, is_indexed=is_indexed))
