"""A job's audio for a browser's player, which asks for ranges and cannot send a key."""

import re

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from fastapi.responses import FileResponse, Response, StreamingResponse
from pydantic import BaseModel, Field

from asr_server.errors import Conflict, Forbidden
from asr_server.jobs import playback
from asr_server.jobs.job import ID
from asr_server.jobs.jobs import Jobs
from asr_server.server.access import Access
from asr_server.server.errors import ERROR_RESPONSES

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Link(BaseModel):
    token: str = Field(description="For GET on the same path. It holds for 12 hours")
    bytes: int = Field(description="Of the file as it was sent")


def playback_routes(jobs: Jobs, access: Access) -> APIRouter:
    router = APIRouter(prefix="/v1/audio/jobs/{job_id}", tags=["Jobs"], responses=ERROR_RESPONSES)

    @router.post("/playback", dependencies=[Depends(access.check_key)])
    async def make_link(http: HttpRequest, job_id: str) -> Link:
        """A token that opens this job's audio, and nothing else."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.caller.owner, job_id)
        if job.status != "completed":
            raise Conflict(f"The job is {job.status}. Ask again once its status is completed.")
        status = await service.call(service.folder(job).audio_status)
        return Link(token=playback.token_for(job), bytes=status.st_size)

    @router.get("/playback", response_class=FileResponse)
    async def play(http: HttpRequest, job_id: str, token: str, wav: bool = False) -> Response:
        """The file as it was sent, or with `wav`, as 16 kHz mono. Both take a `Range`."""
        service = await jobs.service()
        job = await service.call(service.store.find, job_id) if ID.fullmatch(job_id) else None
        has_key = job and any(caller.owner == job.owner for caller in jobs.keyring.callers())
        if not (job and (has_key or not access.needs_key) and playback.is_valid(token, job)):
            raise Forbidden("This link is not valid, or no longer. Ask for a new one with POST.")
        folder = service.folder(await service.call(service.store.owned, job.owner, job.id))
        status = await service.call(folder.audio_status)
        if wav:
            return _ranged(service.conversions.of(job), http.headers.get("range", ""))
        kind = "application/octet-stream"
        return FileResponse(folder.audio, headers=_HEADERS, media_type=kind, stat_result=status)

    return router


def _ranged(audio: playback.Conversion, wanted: str) -> Response:
    """Any other kind of range than one from a given byte gets the whole, as HTTP allows."""
    found = re.fullmatch(r"bytes=([0-9]{1,15})-([0-9]{0,15})", wanted)
    start = int(found[1]) if found else 0
    end = min(int(found[2]) + 1, audio.size) if found and found[2] else audio.size
    if start >= end:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{audio.size}"})
    headers = _HEADERS | {"Accept-Ranges": "bytes", "Content-Length": str(end - start)}
    if found:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{audio.size}"
    return StreamingResponse(audio.read(start, end), 206 if found else 200, headers, "audio/wav")
