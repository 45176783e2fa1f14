"""POST /v1/listen: a whole recording as the body."""

import hashlib
import json
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, cast

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from asr_server.audio.decode import channel_count
from asr_server.audio.links import Link
from asr_server.audio.tracks import TrackWish
from asr_server.audio.wav_header import wav_header
from asr_server.errors import InvalidOption
from asr_server.options import MOST_SPEAKERS
from asr_server.server.deepgram import bodies
from asr_server.server.deepgram.query import CODECS, Query, warnings_for
from asr_server.server.errors import DEEPGRAM_PATH, ERROR_RESPONSES
from asr_server.server.responses import logged, warnings_header
from asr_server.server.uploads import Uploads
from asr_server.settings import Settings
from asr_server.system.offload import offload
from asr_server.transcriber import Transcriber
from asr_server.transcript import Transcript

_DOCUMENTED = {
    "parameters": [
        {"name": name, "in": "query", "schema": schema}
        for name, schema in Query.model_json_schema()["properties"].items()
    ],
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    },
}


def file_route(transcriber: Transcriber, uploads: Uploads, settings: Settings) -> APIRouter:
    router = APIRouter(tags=["Deepgram"], responses=ERROR_RESPONSES)

    @router.post(DEEPGRAM_PATH, openapi_extra=_DOCUMENTED)
    async def listen(http: Request) -> Response:
        """Transcribe the body, as Deepgram does. The same path takes a WebSocket."""
        query, limits = Query.of(http.query_params), settings.audio_limits
        options = replace(query.options(transcriber.pool.names), timing="segments")
        if (
            http.headers.get("content-type", "")
            .lower()
            .startswith(("application/json", "multipart"))
        ):
            raise InvalidOption("Send the recording itself as the body. No URL is ever fetched.")
        header = wav_header(*query.raw_format(limits)) if query.encoding in CODECS else b""
        async with uploads.recording(http, header) as file:
            sha256, file = await run_in_threadpool(_opened, file, len(header))
            wish = TrackWish(options.audio_track, options.languages)
            count = (
                await run_in_threadpool(channel_count, file, wish, limits)
                if query.multichannel
                else 1
            )
            if count > 1 or query.has_speakers:
                numbers = tuple(map(str, range(count if count > 1 else MOST_SPEAKERS)))
                options = replace(
                    options, channels=count > 1, diarize=count == 1, known_speaker_names=numbers
                )
            heard = await transcriber.transcribe(file, options, warnings_for(http.query_params))
        http.state.logged, id = logged(heard), http.state.request_id
        about = bodies.metadata(id, sha256, heard.duration, count, heard.model)
        body = await offload(heard.characters, partial(_answer, heard, query, about))
        headers = warnings_header(heard.warnings) | {"dg-request-id": id}
        return Response(body, 200, headers, "application/json")

    return router


def _opened(file: BinaryIO, header_size: int) -> tuple[str, BinaryIO]:
    """The body's digest, and the recording. A WAV's own header wins over the query's encoding."""
    file.seek(header_size)
    is_wav, digest = file.read(12)[8:] == b"WAVE", hashlib.sha256()
    file.seek(header_size)
    while chunk := file.read(2**20):
        digest.update(chunk)
    if is_wav:
        file = cast(BinaryIO, Link(file, header_size, file.tell()))
    file.seek(0)
    return digest.hexdigest(), file


def _answer(heard: Transcript, query: Query, about: dict[str, Any]) -> bytes:
    count = about["channels"]
    channels = [
        [segment for segment in heard.segments if count == 1 or segment.speaker == str(number)]
        for number in range(count)
    ]
    about = bodies.with_warnings(about, heard.warnings)
    body = {"metadata": about, "results": bodies.results(channels, query)}
    return json.dumps(body, ensure_ascii=False).encode()
