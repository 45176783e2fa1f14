"""Tell a caller that a job has ended, as the Standard Webhooks specification says."""

import asyncio
import json
import logging
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import httpx
from standardwebhooks import Webhook

from asr_server.errors import InvalidOption
from asr_server.jobs.job import Job
from asr_server.jobs.outages import persistently
from asr_server.jobs.store import Store
from asr_server.settings import Settings

BACK_OFF_SECONDS = (2, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)
TIMEOUT_SECONDS = 15
GONE = 410  # the receiver wants no more

log = logging.getLogger(__name__)


def allowed_url(text: str, hosts: list[str]) -> httpx.URL:
    """It is checked by the parser that will send to it, so the two cannot disagree."""
    try:
        url = httpx.URL(text)
        host = url.host and url.raw_host.decode()  # reading `host` checks its Punycode
    except (httpx.InvalidURL, ValueError):
        url, host = httpx.URL(), ""
    port = url.port or {"http": 80, "https": 443}.get(url.scheme, 0)
    if url.scheme not in ("http", "https") or not host or not 0 < port < 2**16:
        raise InvalidOption("webhook_url must be an http or https URL.", "webhook_url")
    name = f"[{host}]" if ":" in host else host
    for form in (name, f"{name}:{port}"):
        if form in hosts or any(fnmatchcase(form, known) for known in hosts if "*" in known):
            return url
    raise InvalidOption(
        f"This server sends no webhooks to {name[:100]!r}. Ask its operator to add that to "
        "webhook_hosts, or leave webhook_url out and poll the job.",
        "webhook_url",
    )


class Webhooks:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store

    async def deliver(self, job_id: str, tries: int) -> None:
        """One try. A failure enqueues the next."""
        job = await persistently(self._store.find, job_id)
        if not job or job.status == "erasing":
            return
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                status = await self._post(job)
        except (httpx.HTTPError, TimeoutError, InvalidOption) as error:
            cause = str(error) if isinstance(error, InvalidOption) else type(error).__name__
        else:
            if 200 <= status < 300 or status == GONE:
                return
            cause = f"status {status}"
        if tries < len(BACK_OFF_SECONDS):
            log.warning("The webhook of %s failed, and will be tried again: %s", job_id, cause)
            await persistently(self._store.retry_webhook, job, tries + 1, BACK_OFF_SECONDS[tries])
        else:
            log.error("The webhook of %s was given up: %s", job_id, cause)

    async def _post(self, job: Job) -> int:
        url = allowed_url(
            job.webhook_url or "", self._settings.webhook_hosts
        )  # it may have changed
        secret, now = self._settings.webhook_secret[0], datetime.now(UTC)
        assert secret and job.finished_at
        event = {
            "type": f"job.{job.status}",
            "timestamp": datetime.fromtimestamp(job.finished_at, UTC).isoformat(),
            "data": job.body().model_dump(),
        }
        message_id, body = f"msg_{job.id.removeprefix('job_')}", json.dumps(event)
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret.get_secret_value()).sign(message_id, now, body),
        }
        async with (
            httpx.AsyncClient(timeout=None, follow_redirects=False) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            return response.status_code  # the body may be endless, and is not read
