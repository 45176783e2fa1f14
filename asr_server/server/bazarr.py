"""/asr, /detect-language and /status, as whisper-asr-webservice has them for Bazarr and others.

Bazarr reads no status. It drops a body that is not a subtitle, and does not try again soon, so
these wait for a model to load.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, BinaryIO, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic import BaseModel, Field, model_validator

from asr_server import __version__, fields
from asr_server.audio.headerless import as_headerless
from asr_server.options import Options
from asr_server.pool.pool import Pool
from asr_server.server.errors import ERROR_RESPONSES
from asr_server.server.responses import logged, rendered_response
from asr_server.server.uploads import Upload, Uploads
from asr_server.system.offload import offload
from asr_server.text.languages import FIRST_WHISPER_CODES, NAMES
from asr_server.transcriber import Transcriber
from asr_server.transcripts.formats import render
from asr_server.transcripts.formats.layout import Layout

PART = "audio_file"
_FILE = {
    "type": "object",
    "required": [PART],
    "properties": {PART: {"type": "string", "format": "binary"}},
}
_FORM = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FILE}}}}


class Source(BaseModel):
    encode: bool = Field(True, description="`false` for headerless 16 kHz mono 16-bit audio")
    model: str | None = Field(None, description="A served model or a preset")

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value not in ("", "None", "und")}


class Wish(Source):
    task: Literal["transcribe", "translate"] = "transcribe"
    output: Literal["txt", "vtt", "srt", "tsv", "json"] = "txt"
    language: str | None = None
    initial_prompt: str | None = None
    word_timestamps: bool = False
    vad_filter: bool = True
    diarize: bool = False
    min_speakers: int | None = None
    max_speakers: int | None = None


class Detected(BaseModel):
    detected_language: str = Field(description="Its English name, or `unknown` with no speech")
    language_code: str = Field(description="One of Whisper's first 99. `en` if none of them fits")
    confidence: float = Field(description="Its share of the speech that was sampled")


def bazarr_routes(pool: Pool, uploads: Uploads) -> APIRouter:
    transcriber = Transcriber(pool, waits=True)
    router = APIRouter(tags=["whisper-asr-webservice"], responses=ERROR_RESPONSES)

    @router.post("/asr", openapi_extra=_FORM)
    async def asr(http: HttpRequest, asked: Annotated[Wish, Query()]) -> Response:
        """The transcript, as an attachment."""
        async with uploads.receive(http, Wish.model_fields, False, PART) as upload:
            asked = fields.validated(Wish, dict(upload.own))  # some clients put them in the form
            options = fields.parse(Options, asked.model_dump(exclude_none=True))
            is_timed = asked.output != "txt" or asked.word_timestamps
            options = replace(options, task=asked.task, timing="segments" if is_timed else "none")
            file = await _audio_of(upload, asked)
            transcript = await transcriber.transcribe(file, options, upload.warnings)
        http.state.logged = logged(transcript)
        layout = Layout(word_timestamps=asked.word_timestamps).showing(options)
        work = partial(render.for_webservice, transcript, layout, asked.output)
        return _attachment(await offload(transcript.characters, work), asked, upload.filename)

    @router.post("/detect-language", openapi_extra=_FORM)
    async def detect(http: HttpRequest, source: Annotated[Source, Query()]) -> Detected:
        """The language, judged from speech in several places. With none, `confidence` is 0."""
        async with uploads.receive(http, Source.model_fields, False, PART) as upload:
            source = fields.validated(Source, dict(upload.own))
            options = Options(model=source.model or "")
            code, share = await transcriber.language_of(await _audio_of(upload, source), options)
        return _detected(code, share)

    @router.get("/status")
    async def status() -> dict[str, str]:
        """For Bazarr's test button. It is open to the same callers as the other two routes."""
        return {"version": __version__}

    return router


async def _audio_of(upload: Upload, source: Source) -> BinaryIO:
    return upload.file if source.encode else await run_in_threadpool(as_headerless, upload.file)


def _detected(code: str | None, share: float) -> Detected:
    """The answer, in a code that Bazarr lists. Any other makes it pause for all films."""
    name = NAMES.get(code, code) if code else "unknown"
    if code == "yue":
        code = "zh"
    if code is None or code not in FIRST_WHISPER_CODES:
        code, share = "en", 0
    return Detected(detected_language=name, language_code=code, confidence=round(share, 3))


def _attachment(rendering: render.Rendering, asked: Wish, filename: str) -> Response:
    name = quote(f"{filename[:200] or 'audio'}.{asked.output}", safe="", errors="replace")
    response = rendered_response(rendering)
    response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
    response.headers["Asr-Engine"] = "asr-server"
    return response
