"""A finished transcript as an HTTP response."""

import json
from typing import Any

from fastapi.responses import Response

from asr_server.api.errors import ERROR_RESPONSES
from asr_server.formats import bodies, render
from asr_server.request import Request
from asr_server.transcript import Transcript

MOST_WARNING_BYTES = 2000  # proxies refuse large headers

_STRING = {"schema": {"type": "string"}}
TRANSCRIPT_RESPONSES: dict[int | str, dict[str, Any]] = ERROR_RESPONSES | {
    200: {
        "model": bodies.Verbose | bodies.Diarized | bodies.Transcription,
        "description": "JSON; text for `text`, `md`, `srt` and `vtt`; events for `stream`",
        "content": {"text/plain": _STRING, "text/event-stream": _STRING},
    }
}


def transcript_response(
    transcript: Transcript, request: Request, kind: render.Format | None = None
) -> Response:
    kind = kind or request.response_format
    transcript = render.with_format_warnings(transcript, [kind], request)
    media_type = "application/json" if kind.endswith("json") else "text/plain"
    headers = warnings_header(transcript.warnings)
    return Response(render.render(transcript, kind, request), 200, headers, media_type)


def warnings_header(warnings: tuple[str, ...]) -> dict[str, str]:
    """A JSON list in ASCII, for the formats that have no other place for warnings."""
    shown = list(warnings[:20])
    while len(json.dumps(shown)) > MOST_WARNING_BYTES:
        shown.pop()
    if len(shown) < len(warnings):
        shown.append(f"And {len(warnings) - len(shown)} more, which the JSON formats list.")
    return {"x-asr-warnings": json.dumps(shown)} if shown else {}
