"""/v1/audio/jobs"""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic import BaseModel

from asr_server.api import job_fields
from asr_server.api.errors import ERROR_RESPONSES
from asr_server.api.forms import form_schema
from asr_server.api.uploads import Uploads
from asr_server.errors import InvalidOption
from asr_server.formats.render import request_warnings
from asr_server.jobs.job import ID, JobBody, Status, Submission
from asr_server.jobs.jobs import Jobs
from asr_server.pool.pool import Pool


class JobList(BaseModel):
    object: Literal["list"] = "list"
    data: list[JobBody]
    first_id: str | None
    last_id: str | None
    has_more: bool


class DeletedJob(BaseModel):
    id: str
    object: Literal["audio.job.deleted"] = "audio.job.deleted"
    deleted: Literal[True] = True


def job_routes(pool: Pool, jobs: Jobs, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/v1/audio/jobs", tags=["Jobs"], responses=ERROR_RESPONSES)

    @router.post(
        "", status_code=202, openapi_extra=form_schema(job_fields.FIELDS, without=["stream"])
    )
    async def create_job(
        http: HttpRequest,
        response: Response,
        idempotency_key: Annotated[str | None, Header(max_length=1000)] = None,
    ) -> JobBody:
        """Store a recording, and transcribe it when no other caller is waiting."""
        service = await jobs.service()
        async with uploads.receive(http, job_fields.NAMES, needs_model=False) as upload:
            if upload.request.stream:
                raise InvalidOption("A job cannot be streamed. Leave stream out.", "stream")
            task = job_fields.task_in(upload.own)
            model, _ = await run_in_threadpool(pool.resolve, upload.request, task == "translate")
            submission = Submission(
                owner=http.state.owner,
                audio=upload.file,
                filename=upload.filename,
                request=upload.request,
                model=model.checkpoint.name,
                task=task,
                warnings=[*upload.warnings, *request_warnings(upload.request)],
                metadata=job_fields.metadata_in(upload.own),
                webhook_url=job_fields.webhook_url_in(upload.own),
                idempotency_key=idempotency_key,
            )
            job = await service.submit(submission)
        http.state.logged = {"job_id": job.id}
        response.headers["Location"] = f"{router.prefix}/{job.id}"
        return job.body()

    @router.get("")
    async def list_jobs(
        http: HttpRequest,
        status: Status | None = None,
        after: Annotated[str | None, Query(pattern=f"^{ID.pattern}$")] = None,
        limit: Annotated[int, Query(ge=1, le=100)] = 20,
        order: Literal["asc", "desc"] = "desc",
        idempotency_key: Annotated[str | None, Query(description="Finds just that job")] = None,
    ) -> JobList:
        """The newest first. For the next page, send this one's `last_id` as `after`."""
        service, owner = await jobs.service(), http.state.owner
        if idempotency_key:
            found = await service.call(service.intake.with_key, owner, idempotency_key)
        else:
            page = service.store.page
            found = await service.call(page, owner, status, after, order == "asc", limit + 1)
        data = [job.body() for job in found[:limit]]
        first, last = (data[0].id, data[-1].id) if data else (None, None)
        return JobList(data=data, first_id=first, last_id=last, has_more=len(found) > limit)

    @router.get("/{job_id}")
    async def retrieve_job(http: HttpRequest, job_id: str) -> JobBody:
        service = await jobs.service()
        return (await service.call(service.store.owned, http.state.owner, job_id)).body()

    @router.post("/{job_id}/cancel")
    async def cancel_job(http: HttpRequest, job_id: str) -> JobBody:
        """A job that has ended stays as it is."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.owner, job_id)
        return (await service.call(service.cancel, job)).body()

    @router.delete("/{job_id}")
    async def delete_job(http: HttpRequest, job_id: str) -> DeletedJob:
        """Stop the work, and erase the audio and the text."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.owner, job_id)
        await service.call(service.intake.erase, job)
        return DeletedJob(id=job.id)

    return router
