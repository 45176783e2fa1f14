"""The frames of the protocol: reading a client's, and writing ours."""

import base64
import json
import string
import uuid
from collections.abc import Iterator
from typing import Any

from starlette.types import Message

from asr_server.errors import AsrError, InvalidOption, TooLarge
from asr_server.messages import wordless_warnings
from asr_server.pipeline import live
from asr_server.pipeline.deltas import Deltas
from asr_server.pipeline.excerpt import Excerpt
from asr_server.pipeline.turn import Turn
from asr_server.server.errors import describe
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.formats.subtitles import milliseconds

TRANSCRIPTION = "conversation.item.input_audio_transcription"
LARGEST_APPEND = 15 * 2**20
_SPACES = string.whitespace.encode()  # some encoders break base64 into lines
BETA = (
    "The beta dialect of the realtime protocol is not served. Upgrade the client: send no "
    "OpenAI-Beta header, and use session.update in place of transcription_session.update."
)


class EmptyCommit(InvalidOption):
    """A commit with too little audio.

    It has a class of its own because clients test for its error code.
    """


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"


def frame(kind: str, **fields: Any) -> str:
    return json.dumps({"type": kind, "event_id": new_id("event")} | fields)


def parse(message: Message, most_field_kb: int) -> dict[str, Any]:
    text = message.get("text") or ""
    too_large = TooLarge(
        f"The frame is over {most_field_kb} kB. Shorten it, or raise max_field_kb."
    )
    large = len(text) > 1024 * most_field_kb
    if large and text.count(",") > 100:  # it cannot be an append, and would be slow to parse
        raise too_large
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        raise InvalidOption(
            "A frame must be a JSON object with a type, sent as text. Audio goes in "
            "input_audio_buffer.append, in base64.",
            "type",
        )
    if large and event["type"] != "input_audio_buffer.append":
        raise too_large
    return event


def audio_of(event: dict[str, Any]) -> bytes:
    try:
        data = base64.b64decode(event["audio"].encode().translate(None, _SPACES), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise InvalidOption("audio must be a string of base64.", "audio") from None
    if len(data) > LARGEST_APPEND:
        raise TooLarge("One append may hold 15 MiB of audio. Send it in smaller parts.", "audio")
    return data


def error_detail(error: AsrError) -> dict[str, Any]:
    if isinstance(error, EmptyCommit):
        plain = error_detail(InvalidOption(str(error)))
        return plain | {"code": "input_audio_buffer_commit_empty"}
    return dict(describe(error)[1]["error"])


def frames_for(
    event: live.Event, deltas: Deltas, with_logprobs: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The type and the fields of each frame that tells of a live session's event.

    `deltas` is that of the turn whose text is being reported.
    """
    turn, id = event.turn, f"item_{event.turn.id}"
    named, content = {"item_id": id}, {"item_id": id, "content_index": 0}
    after = {"previous_item_id": turn.previous_id and f"item_{turn.previous_id}"}
    match event:
        case live.SpeechStarted(_, sample):
            at = {"audio_start_ms": milliseconds(sample)}
            yield "input_audio_buffer.speech_started", named | at
        case live.SpeechStopped(_, sample):
            at = {"audio_end_ms": milliseconds(sample)}
            yield "input_audio_buffer.speech_stopped", named | at
        case live.Committed():
            yield "input_audio_buffer.committed", named | after
            yield "conversation.item.added", {"item": _item(id)} | after
        case live.Heard(_, result) if (words := deltas.add(result)).text:
            scores = _logprobs(words) if with_logprobs else {}
            yield f"{TRANSCRIPTION}.delta", content | {"delta": words.text} | scores
        case live.Completed():
            yield f"{TRANSCRIPTION}.completed", content | _completed(turn, deltas, with_logprobs)
            yield "conversation.item.done", {"item": _item(id, deltas.transcript.text)} | after
        case live.Failed(_, error) if turn.committed_at or deltas.text:  # or it is not expected
            yield f"{TRANSCRIPTION}.failed", content | {"error": error_detail(error)}


def _item(id: str, transcript: str | None = None) -> dict[str, Any]:
    return {
        "id": id,
        "object": "realtime.item",
        "type": "message",
        "status": "completed",
        "role": "user",
        "content": [{"type": "input_audio", "transcript": transcript}],
    }


def _completed(turn: Turn, deltas: Deltas, with_logprobs: bool) -> dict[str, Any]:
    segments = deltas.outcome.segments
    warnings = [*deltas.outcome.warnings, *wordless_warnings(deltas.outcome.wordless)]
    fields: dict[str, Any] = {
        "transcript": deltas.transcript.text,
        "usage": {"type": "duration", "seconds": seconds(turn.samples)},
        "languages": [{"code": code} for code in Transcript(segments, turn.samples).languages],
    }
    if with_logprobs:
        fields |= _logprobs(deltas.transcript)
    return fields | ({"warnings": list(dict.fromkeys(warnings))} if warnings else {})


def _logprobs(words: Excerpt) -> dict[str, Any]:
    entries = [
        {"token": t.data.decode(errors="ignore"), "logprob": t.logprob, "bytes": list(t.data)}
        for t in words.tokens
    ]
    return {"logprobs": entries}
