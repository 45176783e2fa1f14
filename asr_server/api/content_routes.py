"""What a job has made and keeps: its transcript in any format, and its audio."""

from typing import TYPE_CHECKING, Any

from fastapi import APIRouter
from fastapi import Request as HttpRequest
from fastapi.responses import FileResponse, Response
from starlette.datastructures import FormData

from asr_server.api.errors import ERROR_RESPONSES
from asr_server.api.forms import query_schema, read_fields
from asr_server.api.responses import TRANSCRIPT_RESPONSES, transcript_response
from asr_server.errors import Conflict, InvalidOption
from asr_server.formats.render import LAYOUT_FIELDS, Format
from asr_server.jobs.job import UNFINISHED, Job
from asr_server.jobs.jobs import Jobs
from asr_server.request import Request
from asr_server.transcript import Transcript

if TYPE_CHECKING:
    from asr_server.jobs.service import Service


def content_routes(jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/v1/audio/jobs/{job_id}", tags=["Jobs"], responses=ERROR_RESPONSES)

    @router.get(
        "/content", responses=TRANSCRIPT_RESPONSES, openapi_extra=query_schema(LAYOUT_FIELDS)
    )
    async def job_content(http: HttpRequest, job_id: str) -> Response:
        """Options that are left out are as the job was submitted."""
        service = await jobs.service()
        given = read_fields(FormData(http.query_params.multi_items()))  # type: ignore[arg-type]
        return await service.call(_content, service, http.state.owner, job_id, given)

    @router.get("/audio", response_class=FileResponse)
    async def job_audio(http: HttpRequest, job_id: str) -> Response:
        """The file as it was sent."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.owner, job_id)
        if job.status not in ("completed", *UNFINISHED):
            raise Conflict(f"The job's status is {job.status}, so its audio has been erased.")
        file = service.folder(job).audio
        return FileResponse(
            file,
            headers={"X-Content-Type-Options": "nosniff"},
            media_type="application/octet-stream",
            filename=job.filename or "audio",
            stat_result=await service.call(file.stat),
        )

    return router


def _content(service: "Service", owner: str, job_id: str, given: dict[str, Any]) -> Response:
    job = _completed(service.store.owned(owner, job_id))
    folder = service.folder(job)
    assert job.attempt
    transcript, asked = folder.transcript(job.attempt), folder.request()
    kind: Format | None = "tsv" if given.get("response_format") == "tsv" else None
    layout = {name: given[name] for name in given.keys() & LAYOUT_FIELDS}
    layout |= {"response_format": "text"} if kind else {}
    kept = asked.model_dump(include=set(LAYOUT_FIELDS))
    if layout.get("response_format", asked.response_format) != "verbose_json":
        del kept["timestamp_granularities"]
    request = Request.parse(kept | {"diarize": asked.by_voice, "channels": asked.channels} | layout)
    _require_at_hand(request, transcript)
    return transcript_response(transcript, request, kind)


def _completed(job: Job) -> Job:
    if job.status in UNFINISHED:
        raise Conflict(f"The job is {job.status}. Ask again once its status is completed.")
    if job.status != "completed":
        cause = job.error.message if job.error else "It was cancelled. Send the recording again."
        raise Conflict(f"The job has no transcript. {cause}")
    return job


def _require_at_hand(request: Request, transcript: Transcript) -> None:
    segments = transcript.segments
    if request.response_format == "diarized_json" and not all(s.speaker for s in segments):
        raise InvalidOption(
            "This job has no speakers. Submit the recording with diarize=true.", "response_format"
        )
    if request.wants_words and segments and not any(segment.words for segment in segments):
        raise InvalidOption(
            "This job has no word times. Submit it again, with a model that gives them.",
            "timestamp_granularities",
        )
