"""/v1/audio/transcriptions, /v1/audio/translations and /v1/audio/turns"""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from fastapi.responses import Response

from asr_server.errors import JobsUnavailable
from asr_server.jobs.jobs import Jobs
from asr_server.options import Task
from asr_server.server.errors import ERROR_RESPONSES
from asr_server.server.forms import form_schema
from asr_server.server.openai.streaming import EventStream
from asr_server.server.responses import TRANSCRIPT_RESPONSES, logged, transcript_response
from asr_server.server.uploads import Upload, Uploads
from asr_server.transcriber import Transcriber
from asr_server.transcripts.formats.bodies import Turns
from asr_server.transcripts.formats.to_json import speaker_turns

_DOCUMENTED: dict[str, Any] = {"openapi_extra": form_schema(), "responses": TRANSCRIPT_RESPONSES}
_TURNS_FORM = form_schema(without=["stream", "response_format"])


def audio_routes(transcriber: Transcriber, uploads: Uploads, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/v1/audio", tags=["Audio"])

    async def answer(http: HttpRequest, upload: Upload, task: Task) -> Response:
        options, layout = upload.asked.call(task)
        options, warnings = await jobs.with_voices(options, http.state.caller.owner)
        warnings += upload.warnings
        if upload.asked.stream:
            return EventStream(transcriber.stream(upload.file, options, warnings), layout)
        transcript = await transcriber.transcribe(upload.file, options, warnings)
        http.state.logged = logged(transcript)
        return await transcript_response(transcript, layout)

    @router.post("/transcriptions", **_DOCUMENTED)
    async def transcribe(
        http: HttpRequest, upload: Annotated[Upload, Depends(uploads.read)]
    ) -> Response:
        """Write down what is said, in the language that it is said in."""
        return await answer(http, upload, "transcribe")

    @router.post("/translations", **_DOCUMENTED)
    async def translate(
        http: HttpRequest, upload: Annotated[Upload, Depends(uploads.read)]
    ) -> Response:
        """Write down what is said, in English."""
        return await answer(http, upload, "translate")

    @router.post("/turns", openapi_extra=_TURNS_FORM, responses=ERROR_RESPONSES)
    async def turns(http: HttpRequest, upload: Annotated[Upload, Depends(uploads.read)]) -> Turns:
        """Say when known people speak, and transcribe nothing."""
        options = replace(upload.asked.call()[0], diarize=True)
        options, faults = await jobs.with_voices(options, http.state.caller.owner)
        if faults:  # or a remembered person would seem to be absent
            raise JobsUnavailable(faults[0])
        heard = await transcriber.turns(upload.file, options)
        http.state.logged = {"audio_seconds": heard.audio_seconds}
        return Turns(
            turns=speaker_turns(heard.turns),
            named=heard.named,
            duration=heard.audio_seconds,
            warnings=heard.warnings + upload.warnings,
        )

    return router
