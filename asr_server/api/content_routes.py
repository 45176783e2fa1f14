"""What a job has made and keeps: its transcript in any format, and its audio."""

from typing import TYPE_CHECKING, Any

from fastapi import APIRouter
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import FormData

from asr_server.api.errors import ERROR_RESPONSES
from asr_server.api.forms import body_schema, query_schema, read_fields
from asr_server.api.responses import TRANSCRIPT_RESPONSES, transcript_response
from asr_server.api.uploads import Uploads
from asr_server.errors import Conflict, InvalidOption
from asr_server.formats import bodies, to_json
from asr_server.formats.render import LAYOUT_FIELDS, Format
from asr_server.jobs.job import UNFINISHED, Edit
from asr_server.jobs.jobs import Jobs
from asr_server.request import Request
from asr_server.transcript import Transcript

if TYPE_CHECKING:
    from asr_server.jobs.service import Service


MOST_EDIT_MB = 4


class Edited(BaseModel):
    revision: int
    segments: list[bodies.Segment] = Field(description="Those that changed, unless now empty")


def content_routes(jobs: Jobs, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/v1/audio/jobs/{job_id}", tags=["Jobs"], responses=ERROR_RESPONSES)

    @router.get(
        "/content", responses=TRANSCRIPT_RESPONSES, openapi_extra=query_schema(LAYOUT_FIELDS)
    )
    async def job_content(http: HttpRequest, job_id: str, original: bool = False) -> Response:
        """Options that are left out are as the job was submitted. The ETag is the revision."""
        service = await jobs.service()
        given = read_fields(FormData(http.query_params.multi_items()))  # type: ignore[arg-type]
        return await service.call(_content, service, http.state.owner, job_id, given, original)

    @router.patch("/content", response_model_exclude_none=True, openapi_extra=body_schema(Edit))
    async def correct_job(http: HttpRequest, job_id: str) -> Edited:
        """Change segments' text or speakers. An edit of an older revision gets 409."""
        service = await jobs.service()
        edit = await run_in_threadpool(_edit_in, await uploads.body(http, MOST_EDIT_MB))
        job, now = await service.call(service.transcripts.correct, http.state.owner, job_id, edit)
        return Edited(
            revision=job.revision, segments=await service.call(to_json.segments, now.segments)
        )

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


def _edit_in(body: bytes) -> Edit:
    try:
        return Edit.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:100] or "The body"
        raise InvalidOption(
            f'{place} is not valid: {problem["msg"]}. An edit looks like {{"revision": 0, '
            '"segments": [{"id": 3, "text": "..."}]}.',
            place,
        ) from None


def _content(
    service: "Service", owner: str, job_id: str, given: dict[str, Any], original: bool
) -> Response:
    job, transcript = service.transcripts.read(owner, job_id, original)
    asked = service.folder(job).request()
    kind: Format | None = "tsv" if given.get("response_format") == "tsv" else None
    layout = {name: given[name] for name in given.keys() & LAYOUT_FIELDS}
    layout |= {"response_format": "text"} if kind else {}
    kept = asked.model_dump(include=set(LAYOUT_FIELDS))
    if layout.get("response_format", asked.response_format) != "verbose_json":
        del kept["timestamp_granularities"]
    is_named = asked.by_voice and all(segment.speaker for segment in transcript.segments)
    request = Request.parse(kept | {"diarize": is_named, "channels": asked.channels} | layout)
    _require_at_hand(request, transcript)
    response = transcript_response(transcript, request, kind)
    response.headers["ETag"] = f'"{0 if original else job.revision}"'
    response.headers["Cache-Control"] = "no-store"
    return response


def _require_at_hand(request: Request, transcript: Transcript) -> None:
    segments = transcript.segments
    if request.response_format == "diarized_json" and not all(s.speaker for s in segments):
        raise InvalidOption(
            "Not every segment of this job has a speaker. Submit the recording with diarize=true, "
            "or use verbose_json.",
            "response_format",
        )
    if request.wants_words and segments and not any(segment.words for segment in segments):
        raise InvalidOption(
            "This job has no word times. Submit it again, with a model that gives them.",
            "timestamp_granularities",
        )
