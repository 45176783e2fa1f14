"""A finished transcript as an HTTP response."""

import json
from functools import partial
from typing import Any

from fastapi.responses import Response

from asr_server.server.errors import ERROR_RESPONSES
from asr_server.system.offload import offload
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.formats import bodies, docx, render
from asr_server.transcripts.formats.layout import Layout

MOST_WARNING_BYTES = 2000  # proxies refuse large headers

_STRING = {"schema": {"type": "string"}}
TRANSCRIPT_RESPONSES: dict[int | str, dict[str, Any]] = ERROR_RESPONSES | {
    200: {
        "model": bodies.Verbose | bodies.Diarized | bodies.Transcription,
        "description": "JSON; text for `text`, `md`, `srt` and `vtt`; events for `stream`",
        "content": {"text/plain": _STRING, "text/event-stream": _STRING},
    }
}


async def transcript_response(transcript: Transcript, layout: Layout) -> Response:
    work = partial(render.rendering, transcript, layout)
    return rendered_response(await offload(transcript.characters, work))


def rendered_response(rendering: render.Rendering) -> Response:
    media_type = "application/json" if rendering.kind.endswith("json") else "text/plain"
    media_type = docx.MEDIA_TYPE if rendering.kind == "docx" else media_type
    return Response(rendering.body, 200, warnings_header(rendering.warnings), media_type)


def logged(transcript: Transcript) -> dict[str, Any]:
    """What a request's line in the log says of its work."""
    return {"model": transcript.model, "audio_seconds": seconds(transcript.duration)}


def warnings_header(warnings: tuple[str, ...]) -> dict[str, str]:
    """A JSON list in ASCII, for the formats that have no other place for warnings."""
    shown = list(warnings[:20])
    while len(json.dumps(shown)) > MOST_WARNING_BYTES:
        shown.pop()
    if len(shown) < len(warnings):
        shown.append(f"And {len(warnings) - len(shown)} more, which the JSON formats list.")
    return {"x-asr-warnings": json.dumps(shown)} if shown else {}
