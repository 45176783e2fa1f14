"""/v1/audio/jobs"""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic import BaseModel

from asr_server.errors import Conflict
from asr_server.jobs.job import ID, JobBody, Status, Submission
from asr_server.jobs.jobs import Jobs
from asr_server.pool.pool import Pool
from asr_server.server.errors import ERROR_RESPONSES
from asr_server.server.forms import form_schema
from asr_server.server.jobs import orders
from asr_server.server.uploads import Uploads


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

    @router.post("", status_code=202, openapi_extra=form_schema(orders.FIELDS, without=["stream"]))
    async def create_job(
        http: HttpRequest,
        response: Response,
        idempotency_key: Annotated[str | None, Header(max_length=1000)] = None,
    ) -> JobBody:
        """Store a recording, and transcribe it when no other caller is waiting."""
        service = await jobs.service()
        async with uploads.receive(http, orders.FIELDS, needs_model=False) as upload:
            order = await run_in_threadpool(
                orders.order_in, upload.own, upload.asked, upload.warnings, pool
            )
            job = await service.submit(
                Submission(http.state.caller, upload.file, upload.filename, order, idempotency_key)
            )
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
        service, owner = await jobs.service(), http.state.caller.owner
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
        return (await service.call(service.store.owned, http.state.caller.owner, job_id)).body()

    @router.post("/{job_id}/cancel")
    async def cancel_job(http: HttpRequest, job_id: str) -> JobBody:
        """Stop the work, and erase the audio. A job that has ended stays as it is."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.caller.owner, job_id)
        return (await service.cancel(job)).body()

    @router.post(
        "/{job_id}/retry",
        status_code=202,
        openapi_extra=form_schema(orders.FIELDS, without=["stream"], has_file=False),
    )
    async def retry_job(http: HttpRequest, job_id: str) -> JobBody:
        """Run a failed job again. Fields that are left out stay as they were."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.caller.owner, job_id)
        if job.status != "failed":
            raise Conflict(f"The job is {job.status}, and only a failed one can be retried.")
        async with uploads.fields(http) as form:
            order = await service.call(orders.order_for_retry, form, job, service.folder(job), pool)
        http.state.logged = {"job_id": job.id}
        return (await service.retry(job, order)).body()

    @router.delete("/{job_id}")
    async def delete_job(http: HttpRequest, job_id: str) -> DeletedJob:
        """Stop the work, and erase the audio and the text."""
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.caller.owner, job_id)
        await service.call(service.eraser.erase, job)
        return DeletedJob(id=job.id)

    return router
