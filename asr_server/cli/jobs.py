"""asr-server jobs"""

import re
from argparse import Namespace
from datetime import UTC, datetime
from functools import partial

from asr_server.cli.common import configure, note, print_in_utf8
from asr_server.errors import InvalidOption
from asr_server.jobs import database, owners, storage
from asr_server.jobs.eraser import Eraser
from asr_server.jobs.job import Job
from asr_server.jobs.store import JOBS, Store, is_shown
from asr_server.jobs.voices import Voices
from asr_server.keyring import Keyring
from asr_server.text import keys


def run(arguments: Namespace) -> int:
    """List, hand over or erase jobs. It works beside a running server."""
    settings, action = configure(arguments), arguments.action
    if action != "list" and not arguments.ids and not arguments.owner:
        raise InvalidOption(f"Name the jobs to {action.replace('-', ' ')}, by ID or with --owner.")
    if (action == "hand-over") != bool(arguments.to):
        raise InvalidOption("--to NAME goes with hand-over, which needs it.")
    if not settings.database_url and not (settings.data_folder / database.FILE_NAME).exists():
        raise InvalidOption(
            f"No jobs are stored in {settings.data_folder}. "
            "Give the server's --data-dir or --config."
        )
    with storage.opened(settings, to_serve=False) as store, storage.reaching():
        jobs = _chosen(store, arguments.ids, arguments.owner)
        if action == "list":
            _list(jobs)
        elif action == "erase":
            eraser = Eraser(store, settings.data_folder / "jobs")
            for job in jobs:
                eraser.erase(job)
            eraser.compact()
            note(f"Jobs erased: {len(jobs)}.")
            if not arguments.ids:
                _erase_voices(store, eraser, arguments.owner)
        else:
            owner, key_digest = _new_owner(store, Keyring(settings), arguments.to)
            owners.hand_over(store, [job.id for job in jobs], owner, key_digest)
            if not arguments.ids:
                owners.hand_over_voices(store, arguments.owner, owner, key_digest)
            note(f"Jobs handed over to {owners.label(owner)}: {len(jobs)}.")
    return 0


def _erase_voices(store: Store, eraser: Eraser, label: str) -> None:
    voices = Voices(store.engine)
    for owner in (each for each in owners.with_voices(store) if owners.label(each) == label):
        for voice in (own := voices.of(owner)):
            eraser.erase_with(partial(voices.delete, owner, voice.id))
        note(f"Voices erased: {len(own)}.")


def _chosen(store: Store, ids: list[str], label: str | None) -> list[Job]:
    conditions = [is_shown()]
    if ids:
        conditions.append(JOBS.c.id.in_(ids))
    if label:
        labels = {
            owner: owners.label(owner)
            for owner in {*owners.counts(store), *owners.with_voices(store)}
        }
        if label not in labels.values():
            known = ", ".join(sorted(labels.values())) or "none"
            raise InvalidOption(f"{label!r} has no jobs. The owners are: {known}.")
        conditions.append(JOBS.c.owner.in_([o for o in labels if labels[o] == label]))
    jobs = store.select(*conditions, order=JOBS.c.id)
    for job_id in set(ids) - {job.id for job in jobs}:
        raise InvalidOption(f"There is no job {job_id}. `asr-server jobs` lists them.")
    return jobs


def _list(jobs: list[Job]) -> None:
    def clock(at: float | None) -> str:
        return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%MZ}" if at else "-"

    print_in_utf8()
    print("id", "owner", "status", "created", "expires", "filename", sep="\t")
    for job in jobs:
        times = clock(job.created_at), clock(job.expires_at)
        print(job.id, owners.label(job.owner), job.status, *times, job.filename, sep="\t")


def _new_owner(store: Store, keyring: Keyring, given: str) -> tuple[str, str | None]:
    """The owner that `--to` means, and the digest of its key if the settings have that."""
    if holder := keyring.holder_of(given):
        return holder.owner, holder.key_digest
    callers = {
        caller.owner: caller.key_digest
        for caller in keyring.callers()
        if given in (caller.name, owners.label(caller.owner))
    }
    if len(callers) == 1:
        return callers.popitem()
    for owner in ["", *owners.counts(store)]:
        if given == owners.label(owner):
            return owner, None
    if given == keys.UNNAMED or not re.fullmatch(keys.NAME, given):
        raise InvalidOption(
            "--to takes a key's name, or an owner in the list. Name the key, as in NAME: KEY."
        )
    note(f"No key named {given!r} is known here. The jobs wait for one with that name.")
    return given, None
