"""/v1/audio/alignments"""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

from fastapi import APIRouter
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from starlette.datastructures import FormData

from asr_server.errors import InvalidOption, TooLarge
from asr_server.server.forms import form_schema
from asr_server.server.responses import TRANSCRIPT_RESPONSES, logged, rendered_response
from asr_server.server.uploads import Uploads
from asr_server.system.offload import offload
from asr_server.text.files import decode_text
from asr_server.transcriber import Transcriber
from asr_server.transcripts.editing.other_formats import READ
from asr_server.transcripts.formats import scripted
from asr_server.transcripts.formats.layout import ResponseFormat

MOST_SCRIPT_BYTES = 2**21  # ten hours of subtitles
COST_OF_A_CHARACTER = 4  # in characters of rendering, since each may be a word of its own
FORMATS = (*get_args(ResponseFormat), *scripted.OWN_FORMATS)
_FIELDS = {
    "text": f"What is said, as {READ}. It may be sent as a file",
    "response_format": "The format of the answer. In the script's own, only the times change",
}


def alignment_route(transcriber: Transcriber, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/v1/audio", tags=["Audio"], responses=TRANSCRIPT_RESPONSES)

    @router.post("/alignments", openapi_extra=_schema())
    async def align(http: HttpRequest) -> Response:
        """Give times to a script. The answer has exactly the script's words."""
        async with uploads.receive(http, _FIELDS, files=["text"]) as upload:
            name = _format_in(upload.own)
            like: dict[str, Any] = {
                "response_format": "srt" if name in scripted.OWN_FORMATS else name
            }
            layout = replace(upload.asked.layout, **like)
            options, layout = replace(upload.asked, layout=layout).call()
            if upload.asked.stream:
                raise InvalidOption("An alignment cannot be streamed. Leave stream out.", "stream")
            script = await run_in_threadpool(_script_in, upload.own)
            cost = COST_OF_A_CHARACTER * len(script)
            spoken = await offload(cost, partial(scripted.spoken, script, [name], layout))
            options = replace(options, timing="words", script=spoken)
            heard = await transcriber.transcribe(upload.file, options, upload.warnings)
            http.state.logged = logged(heard)
            if layout.response_format == "json":  # or it would hold no times at all
                layout = replace(layout, word_timestamps=True)
            work = partial(scripted.rendered, heard, script, layout, name)
            return rendered_response(await offload(cost + heard.characters, work))

    return router


def _schema() -> dict[str, Any]:
    schema = form_schema(_FIELDS, without=["stream", "response_format"])
    form = schema["requestBody"]["content"]["multipart/form-data"]["schema"]
    form["properties"]["response_format"]["enum"] = list(FORMATS)
    return schema


def _format_in(form: FormData) -> str:
    name = str(form.get("response_format", "")).strip() or "json"
    if name not in FORMATS:
        raise InvalidOption(f"response_format takes {', '.join(FORMATS)}.", "response_format")
    return name


def _script_in(form: FormData) -> str:
    part = form.get("text", "")
    if isinstance(part, str):
        return part
    if (part.size or 0) > MOST_SCRIPT_BYTES:
        raise TooLarge("The script is over 2 MB. Split it and its recording.", "text")
    try:
        return decode_text(part.file.read()).text
    except OSError as error:
        raise InvalidOption(
            f"The script cannot be read: {error.strerror}. Send {READ}.", "text"
        ) from None
