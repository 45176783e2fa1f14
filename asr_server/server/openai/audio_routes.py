"""/v1/audio/transcriptions and /v1/audio/translations"""

from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from asr_server.pipeline import recording
from asr_server.pool.pool import Pool
from asr_server.server.forms import form_schema
from asr_server.server.openai.streaming import EventStream
from asr_server.server.responses import TRANSCRIPT_RESPONSES, transcript_response
from asr_server.server.uploads import Upload, Uploads
from asr_server.transcript import seconds

_DOCUMENTED: dict[str, Any] = {"openapi_extra": form_schema(), "responses": TRANSCRIPT_RESPONSES}


def audio_routes(pool: Pool, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/v1/audio", tags=["Audio"])

    async def answer(http: HttpRequest, upload: Upload, translate: bool) -> Response:
        model, options = await run_in_threadpool(pool.resolve, upload.request, translate)
        http.state.logged = {"model": model.checkpoint.name}
        if upload.request.stream:
            is_watched = upload.request.priority != "low"
            parts = recording.stream(model, upload.file, options, upload.warnings, is_watched)
            return EventStream(parts, upload.request)
        transcript = await recording.transcribe(model, upload.file, options, upload.warnings)
        http.state.logged["audio_seconds"] = seconds(transcript.duration)
        return await transcript_response(transcript, upload.request)

    @router.post("/transcriptions", **_DOCUMENTED)
    async def transcribe(
        http: HttpRequest, upload: Annotated[Upload, Depends(uploads.read)]
    ) -> Response:
        """Write down what is said, in the language that it is said in."""
        return await answer(http, upload, translate=False)

    @router.post("/translations", **_DOCUMENTED)
    async def translate(
        http: HttpRequest, upload: Annotated[Upload, Depends(uploads.read)]
    ) -> Response:
        """Write down what is said, in English."""
        return await answer(http, upload, translate=True)

    return router
