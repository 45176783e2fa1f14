"""Send long files as jobs. A job's key is a digest of the work, so a later run finds it again."""

import asyncio
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import httpx

from asr_server.batch.files import digest_of_stream
from asr_server.batch.refusals import TryAgain, message_of, refuse
from asr_server.batch.sent import DeletedFromLibrary, Sent
from asr_server.errors import EngineUnavailable, TranscriptionFailed
from asr_server.transcript import Transcript
from asr_server.transcripts.formats import stored

POLL_SECONDS = 1


class RemoteJobs:
    """One run's jobs on a server. `model` is whatever on the server decides the text.

    With `keep`, every file goes as a job, which stays on the server. With `sent`, a job that
    someone deletes or cancels there is not sent again.
    """

    def __init__(
        self,
        url: str,
        http: httpx.AsyncClient,
        model: str,
        keep: bool = False,
        sent: Sent | None = None,
    ) -> None:
        self._keep, self._sent = keep, sent
        self._url, self._http, self._model = f"{url}/v1/audio/jobs", http, model
        # By the result's id: its job's URL and key, and the result, which keeps that id taken.
        self._fetched: dict[int, tuple[str, str, Transcript]] = {}
        self._has_jobs = False

    async def transcribe(
        self, file: BinaryIO, form: dict[str, str], reached: Callable[[float], None]
    ) -> Transcript | None:
        """The transcript from a job, or None if the file is short or the server takes no job."""
        form = form | {"keep": "true"} if self._keep else form
        key = await asyncio.to_thread(self._key, file, form)
        if not key or not (job := await self._find_or_submit(file, form, key)):
            return None
        url = f"{self._url}/{job['id']}"
        if self._sent:
            self._sent.mark(self._url, key).touch()
        while job["status"] in ("queued", "running"):
            reached(job["processed_seconds"])
            await asyncio.sleep(POLL_SECONDS)
            job = (await self._get(url)).json()
        if job["status"] != "completed":
            if not (self._sent and job["status"] == "cancelled"):
                await self._delete(url, key)  # so that the next run tries afresh
            error = job["error"] or {"message": "Its job was cancelled on the server."}
            raise TranscriptionFailed(error["message"])
        result = stored.read((await self._get(f"{url}/content")).content)
        self._fetched[id(result)] = url, key, result
        return result

    async def release(self, result: Transcript, is_wanted: bool = True) -> None:
        fetched = self._fetched.pop(id(result), None)
        if fetched and not (self._keep and is_wanted):
            await self._delete(*fetched[:2])

    def _key(self, file: BinaryIO, form: dict[str, str]) -> str | None:
        from asr_server.audio.length import header_seconds, is_long

        if not self._keep and not is_long(file, header_seconds(file)):
            return None
        file.seek(0)
        work = [digest_of_stream(file), form, "" if self._keep else self._model]
        return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()

    async def _find_or_submit(
        self, file: BinaryIO, form: dict[str, str], key: str
    ) -> dict[str, Any] | None:
        response = await self._http.get(self._url, params={"idempotency_key": key})
        if not response.is_success:
            if "jobs_unavailable" in response.text and not self._has_jobs:
                if self._keep:
                    raise EngineUnavailable(f"--keep needs stored jobs. {message_of(response)}")
                return None
            refuse(response)
        self._has_jobs = True  # from now on, a refusal is an outage to wait out
        for job in response.json()["data"]:
            return dict(job)
        if self._sent and self._sent.mark(self._url, key).exists():
            raise DeletedFromLibrary
        file.seek(0)
        name = os.path.basename(str(getattr(file, "name", "audio"))).encode(errors="replace")
        response = await self._http.post(
            self._url,
            data=form,
            files={"file": (name.decode(), file)},
            headers={"Idempotency-Key": key},
        )
        if response.status_code in (429, 507) and not self._keep:
            return None  # a plain request needs no room in the queue
        if not response.is_success:
            refuse(response)
        return dict(response.json())

    async def _get(self, url: str) -> httpx.Response:
        """Fetch a job or its result. A lost connection does not count against the file's tries."""
        try:
            response = await self._http.get(url)
        except httpx.RequestError as error:
            raise TryAgain(str(error) or type(error).__name__, taken=False) from None
        if response.status_code == 404:
            raise TryAgain("Its job is gone from the server", taken=True)
        if not response.is_success:
            refuse(response)
        return response

    async def _delete(self, url: str, key: str) -> None:
        if self._sent:
            self._sent.mark(self._url, key).unlink(missing_ok=True)
        with suppress(httpx.HTTPError):  # it expires in any case
            await self._http.delete(url)
