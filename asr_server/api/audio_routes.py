"""/v1/audio/transcriptions and /v1/audio/translations"""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from asr_server.api.errors import ERROR_RESPONSES
from asr_server.api.forms import form_schema
from asr_server.api.streaming import EventStream
from asr_server.api.uploads import Upload, Uploads
from asr_server.formats import bodies, render
from asr_server.pipeline import recording
from asr_server.pool.pool import Pool
from asr_server.request import Request
from asr_server.transcript import Transcript, seconds

MOST_WARNING_BYTES = 2000  # proxies refuse large headers

_STRING = {"schema": {"type": "string"}}
_DOCUMENTED: dict[str, Any] = {
    "openapi_extra": form_schema(),
    "responses": ERROR_RESPONSES
    | {
        200: {
            "model": bodies.Verbose | bodies.Diarized | bodies.Transcription,
            "description": "JSON; text for `text`, `md`, `srt` and `vtt`; events for `stream`",
            "content": {"text/plain": _STRING, "text/event-stream": _STRING},
        }
    },
}


def audio_routes(pool: Pool, uploads: Uploads) -> APIRouter:
    """Work that grows with a caller's text is done in threads, apart from those of live audio."""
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
        return await run_in_threadpool(_response, transcript, upload.request)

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


def _response(transcript: Transcript, request: Request) -> Response:
    kind = request.response_format
    transcript = render.with_format_warnings(transcript, [kind], request)
    media_type = "application/json" if kind.endswith("json") else "text/plain"
    headers = _warnings_header(transcript.warnings)
    return Response(render.render(transcript, kind, request), 200, headers, media_type)


def _warnings_header(warnings: tuple[str, ...]) -> dict[str, str]:
    """A JSON list in ASCII, for the formats that have no other place for warnings."""
    shown = list(warnings[:20])
    while len(json.dumps(shown)) > MOST_WARNING_BYTES:
        shown.pop()
    if len(shown) < len(warnings):
        shown.append(f"And {len(warnings) - len(shown)} more, which the JSON formats list.")
    return {"x-asr-warnings": json.dumps(shown)} if shown else {}
