"""Tell a caller that a job has ended, as the Standard Webhooks specification says."""

import asyncio
import json
import logging
import random
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache

import httpx
import sqlalchemy as sa
from standardwebhooks import Webhook

from asr_server.errors import InvalidOption
from asr_server.jobs.job import Job
from asr_server.jobs.outages import persistently
from asr_server.jobs.receivers import Receivers
from asr_server.jobs.store import JOBS, Condition, Store, is_shown
from asr_server.jobs.threads import blocking, chore

BACK_OFF_SECONDS = (2, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)
JITTER = 0.2  # of a pause, so that the events of one outage do not all come back at once
TIMEOUT_SECONDS = 15
MOST_AT_ONCE, MOST_AT_ONCE_TO_A_HOST = 64, 4
GONE = 410  # the receiver wants no more

_certificates = cache(httpx.create_ssl_context)  # loading them takes long

log = logging.getLogger(__name__)


class Webhooks:
    def __init__(self, receivers: Receivers, store: Store) -> None:
        self._receivers, self._store = receivers, store
        self._sending: dict[asyncio.Task[None], str | None] = {}  # with the host
        self.changed = asyncio.Event()  # there may be an event to send, or room for one

    async def step(self) -> None:
        """Start the tries that are due. The host with the fewest in flight goes first."""
        while len(self._sending) < MOST_AT_ONCE:
            if not (job := await chore(self._claim, Counter(self._sending.values()))):
                return
            self._sending[task := asyncio.create_task(self._deliver(job))] = job.webhook_host
            task.add_done_callback(self._note_end)

    async def close(self) -> None:
        for task in self._sending:
            task.cancel()
        await asyncio.gather(*self._sending, return_exceptions=True)

    def _claim(self, in_flight: Counter[str | None]) -> Job | None:
        """The event falls due again after the try's time limit, in case this replica dies."""
        for most in range(MOST_AT_ONCE_TO_A_HOST):
            busier = [host for host, count in in_flight.items() if count > most]
            for job in self._due(busier):
                due_at, tries = time.time() + 2 * TIMEOUT_SECONDS, job.webhook_tries + 1
                if ours := self._store.change(
                    _is_unchanged(job), webhook_due_at=due_at, webhook_tries=tries
                ):
                    return ours
            if not busier:
                break
        return None

    def _due(self, but_hosts: Collection[str | None]) -> list[Job]:
        is_due = JOBS.c.webhook_due_at <= time.time()
        others = JOBS.c.webhook_host.not_in(but_hosts)
        return self._store.select(is_due, others, is_shown(), order=JOBS.c.webhook_due_at, limit=4)

    async def _deliver(self, job: Job) -> None:
        """Try once to send the event. Whatever goes wrong, the next try is arranged."""
        cause, asked_pause, due_at = None, 0.0, None
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await self._post(job)
            if not response.is_success and response.status_code != GONE:
                cause, asked_pause = f"status {response.status_code}", _retry_after(response)
        except Exception as error:  # only our own messages are sure to hold no URL
            cause = str(error) if isinstance(error, InvalidOption) else type(error).__name__
        if cause and job.webhook_tries <= len(BACK_OFF_SECONDS):
            log.warning("The webhook of %s failed, and will be tried again: %s", job.id, cause)
            pause = max(BACK_OFF_SECONDS[job.webhook_tries - 1], asked_pause)
            due_at = time.time() + pause * random.uniform(1, 1 + JITTER)
        elif cause:
            log.error("The webhook of %s was given up: %s", job.id, cause)
        await persistently(self._store.change, _is_unchanged(job), webhook_due_at=due_at)

    async def _post(self, job: Job) -> httpx.Response:
        url = self._receivers.allowed_url(job.webhook_url or "")  # the settings may have changed
        secrets, now = self._receivers.secrets_of(job.owner), datetime.now(UTC)
        event = {
            "type": f"job.{job.status}",
            "timestamp": datetime.fromtimestamp(job.finished_at or 0, UTC).isoformat(),
            "data": job.body().model_dump(),
        }
        body, message_id = json.dumps(event), f"msg_{job.id.removeprefix('job_')}"
        if job.retries:  # receivers drop an event whose id they have seen
            message_id += f"_{job.retries}"
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(Webhook(s).sign(message_id, now, body) for s in secrets),
        }
        certificates = await blocking(_certificates)
        async with (
            httpx.AsyncClient(verify=certificates, timeout=None, follow_redirects=False) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            return response  # the body may be endless, and is not read

    def _note_end(self, task: asyncio.Task[None]) -> None:
        del self._sending[task]
        self.changed.set()


def _is_unchanged(job: Job) -> Condition:
    same = JOBS.c.webhook_tries == job.webhook_tries, JOBS.c.retries == job.retries
    return sa.and_(JOBS.c.id == job.id, JOBS.c.webhook_due_at.is_not(None), *same)


def _retry_after(response: httpx.Response) -> float:
    """The seconds for which the receiver asks to be left alone, up to the longest pause."""
    asked, seconds = response.headers.get("retry-after", ""), 0.0
    with suppress(ValueError, OverflowError):
        is_date = not asked.isdecimal()
        seconds = parsedate_to_datetime(asked).timestamp() - time.time() if is_date else int(asked)
    return min(seconds, BACK_OFF_SECONDS[-1])
