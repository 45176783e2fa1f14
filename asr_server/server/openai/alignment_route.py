"""/v1/audio/alignments"""

from dataclasses import replace
from functools import partial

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
from asr_server.transcripts.formats import scripted

MOST_SCRIPT_BYTES = 2**21  # ten hours of subtitles
COST_OF_A_CHARACTER = 4  # in characters of rendering, since each may be a word of its own
_FIELDS = {"text": "What is said, as plain text, SRT or WebVTT. It may be sent as a file"}


def alignment_route(transcriber: Transcriber, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/v1/audio", tags=["Audio"], responses=TRANSCRIPT_RESPONSES)

    @router.post("/alignments", openapi_extra=form_schema(_FIELDS, without=["stream"]))
    async def align(http: HttpRequest) -> Response:
        """Give times to a script. The answer has exactly the script's words."""
        async with uploads.receive(http, _FIELDS) as upload:
            options, layout = upload.asked.call()
            if upload.asked.stream:
                raise InvalidOption("An alignment cannot be streamed. Leave stream out.", "stream")
            script = await run_in_threadpool(_script_in, upload.own)
            cost = COST_OF_A_CHARACTER * len(script)
            spoken = await offload(cost, partial(scripted.spoken, script))
            options = replace(options, timing="words", script=spoken)
            heard = await transcriber.transcribe(upload.file, options, upload.warnings)
            http.state.logged = logged(heard)
            if layout.response_format == "json":  # or it would hold no times at all
                layout = replace(layout, word_timestamps=True)
            work = partial(scripted.rendered, heard, script, layout)
            return rendered_response(await offload(cost + heard.characters, work))

    return router


def _script_in(form: FormData) -> str:
    part = form.get("text", "")
    if isinstance(part, str):
        return part
    if (part.size or 0) > MOST_SCRIPT_BYTES:
        raise TooLarge("The script is over 2 MB. Split it and its recording.", "text")
    try:
        return decode_text(part.file.read()).text
    except OSError as error:
        raise InvalidOption(f"The script cannot be read: {error.strerror}.", "text") from None
