"""/v1/audio/transcriptions and /v1/audio/translations"""

import asyncio
import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse, PlainTextResponse, Response

from asr_server.api.admission import Admission
from asr_server.api.errors import ERROR_RESPONSES
from asr_server.api.forms import form_schema
from asr_server.api.streaming import EventStream
from asr_server.api.uploads import Upload, Uploads
from asr_server.formats import bodies, render, subtitles
from asr_server.pipeline.catalog import Catalog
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
            "description": "JSON; plain text for `text`, `srt` and `vtt`; events for `stream`",
            "content": {"text/plain": _STRING, "text/event-stream": _STRING},
        }
    },
}


def audio_routes(catalog: Catalog, admission: Admission, uploads: Uploads) -> APIRouter:
    admitted = [Depends(admission.admit_request)]
    router = APIRouter(prefix="/v1/audio", tags=["Audio"], dependencies=admitted)

    async def answer(http: HttpRequest, upload: Upload, translate: bool) -> Response:
        transcriber, options = catalog.resolve(upload.request, translate)
        http.state.logged = {"model": transcriber.checkpoint.name}
        if upload.request.stream:
            return EventStream(transcriber.stream(upload.file, options), upload.request)
        transcript = await transcriber.transcribe(upload.file, options)
        http.state.logged["audio_seconds"] = seconds(transcript.duration)
        if len(transcript.segments) < 20:
            return _response(transcript, upload.request)
        return await asyncio.to_thread(_response, transcript, upload.request)  # hours take seconds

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
    transcript = render.with_format_warnings(transcript, request)
    headers = _warnings_header(transcript.warnings)
    match request.response_format:
        case "text":
            text = render.as_text(transcript)
        case "srt":
            text = subtitles.srt(transcript, request.cue_limits)
        case "vtt":
            text = subtitles.vtt(transcript, request.cue_limits)
        case _:
            return JSONResponse(render.as_body(transcript, request).wire(), headers=headers)
    return PlainTextResponse(text, headers=headers)


def _warnings_header(warnings: tuple[str, ...]) -> dict[str, str]:
    """A JSON list in ASCII, for the formats that have no other place for warnings."""
    shown = list(warnings[:20])
    while len(json.dumps(shown)) > MOST_WARNING_BYTES:
        shown.pop()
    if len(shown) < len(warnings):
        shown.append(f"And {len(warnings) - len(shown)} more, which the JSON formats list.")
    return {"x-asr-warnings": json.dumps(shown)} if shown else {}
