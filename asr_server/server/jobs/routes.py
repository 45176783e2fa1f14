"""/v1/audio/jobs"""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic import BaseModel, Field

from asr_server.errors import Conflict, InvalidOption
from asr_server.jobs.job import ID, Hit, JobBody, Status, Submission, shown_name
from asr_server.jobs.jobs import Jobs
from asr_server.pool.pool import Pool
from asr_server.server.errors import ERROR_RESPONSES
from asr_server.server.forms import body_schema, form_schema
from asr_server.server.jobs import orders
from asr_server.server.uploads import Uploads


class FoundJob(JobBody):
    hits: list[Hit] = Field(description="The first few. None if only its name has the words")


class JobList(BaseModel):
    object: Literal["list"] = "list"
    data: list[FoundJob | JobBody]
    first_id: str | None
    last_id: str | None
    has_more: bool


class Renaming(BaseModel):
    filename: str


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
        q: Annotated[str, Query(max_length=1000, description="Words in its name or text")] = "",
    ) -> JobList:
        """The newest first. For the next page, send this one's `last_id` as `after`."""
        service, owner = await jobs.service(), http.state.caller.owner
        page = (status, after, order == "asc", limit + 1)
        found: list[JobBody]
        if idempotency_key:
            keyed = await service.call(service.intake.with_key, owner, idempotency_key)
            found = [job.body() for job in keyed]
        elif q.strip():
            with service.reaching():
                matching = await service.library.find(owner, q, *page)
            found = [FoundJob(**dict(job.body()), hits=hits) for job, hits in matching]
        else:
            found = [job.body() for job in await service.call(service.store.page, owner, *page)]
        data = found[:limit]
        first, last = (data[0].id, data[-1].id) if data else (None, None)
        return JobList(data=data, first_id=first, last_id=last, has_more=len(found) > limit)

    @router.get("/{job_id}")
    async def retrieve_job(http: HttpRequest, job_id: str) -> JobBody:
        service = await jobs.service()
        return (await service.call(service.store.owned, http.state.caller.owner, job_id)).body()

    @router.patch("/{job_id}", openapi_extra=body_schema(Renaming))
    async def rename_job(http: HttpRequest, job_id: str) -> JobBody:
        service = await jobs.service()
        job = await service.call(service.store.owned, http.state.caller.owner, job_id)
        async with uploads.fields(http) as form:
            given = form.get("filename")
        if not isinstance(given, str) or not (name := shown_name(given).strip()):
            raise InvalidOption('Send a new name, as in {"filename": "..."}.', "filename")
        return (await service.call(service.store.rename, job, name)).body()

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
        await service.erase(job)
        return DeletedJob(id=job.id)

    return router
