"""What a job has made and keeps: its transcript in any format, and its audio."""

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import FormData

from asr_server import fields
from asr_server.errors import Conflict, InvalidOption
from asr_server.jobs.job import Edit
from asr_server.jobs.jobs import Jobs
from asr_server.options import Options
from asr_server.server.errors import ERROR_RESPONSES
from asr_server.server.forms import body_schema, query_schema, read_fields
from asr_server.server.peer_fields import check_peer_fields
from asr_server.server.responses import TRANSCRIPT_RESPONSES, rendered_response
from asr_server.server.uploads import Uploads
from asr_server.settings import Settings
from asr_server.transcripts.formats import bodies
from asr_server.transcripts.formats.layout import Layout

MOST_EDIT_KB = 4096


class Edited(BaseModel):
    revision: int
    segments: list[bodies.Segment] = Field(description="Those that changed, unless now empty")


async def _refuse_hiding(http: HttpRequest) -> None:
    check_peer_fields(http.query_params.multi_items())


def content_routes(jobs: Jobs, uploads: Uploads, settings: Settings) -> APIRouter:
    router = APIRouter(
        prefix="/v1/audio/jobs/{job_id}",
        tags=["Jobs"],
        responses=ERROR_RESPONSES,
        dependencies=[Depends(_refuse_hiding)],
    )

    @router.get(
        "/content",
        responses=TRANSCRIPT_RESPONSES,
        openapi_extra=query_schema([*fields.names(Layout), "replacements"]),
    )
    async def job_content(http: HttpRequest, job_id: str, original: bool = False) -> Response:
        """The transcript, in the layout of the query or else of the job. The ETag is the revision.

        `replacements` change this answer alone.
        """
        service, owner = await jobs.service(), http.state.caller.owner
        given = read_fields(FormData(http.query_params.multi_items()))  # type: ignore[arg-type]
        options = fields.parse(Options, {"replacements": given.get("replacements", {})})
        options.check_sizes(settings.max_text_chars, settings.max_list_items)
        with service.reaching():
            revision, rendering = await service.transcripts.render(
                owner, job_id, given, options.resolved().replacements, original
            )
        response = rendered_response(rendering)
        response.headers.update({"ETag": f'"{revision}"', "Cache-Control": "no-store"})
        return response

    @router.patch("/content", response_model=Edited, openapi_extra=body_schema(Edit))
    async def correct_job(http: HttpRequest, job_id: str) -> Response:
        """Change segments' text or speakers. An edit of an older revision gets 409."""
        service, owner = await jobs.service(), http.state.caller.owner
        async with uploads.body(http, MOST_EDIT_KB) as body:
            edit = await run_in_threadpool(_edit_in, body)
            with service.reaching():
                revision, segments = await service.transcripts.correct(owner, job_id, edit)
        answer = b'{"revision": %d, "segments": %s}' % (revision, segments)
        return Response(answer, media_type="application/json")

    @router.get("/audio", response_class=FileResponse)
    async def job_audio(http: HttpRequest, job_id: str) -> Response:
        """The file as it was sent."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.caller.owner, job_id)
        if job.status == "cancelled":
            raise Conflict("The job was cancelled, so its audio has been erased.")
        folder = service.folder(job)
        return FileResponse(
            folder.audio,
            headers={"X-Content-Type-Options": "nosniff"},
            media_type="application/octet-stream",
            filename=job.filename or "audio",
            stat_result=await service.call(folder.audio_status),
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
