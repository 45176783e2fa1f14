"""Every output format, from one transcript. The API and the batch command both use this."""

import json
from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from typing import Literal, NamedTuple

from asr_server.request import Request, ResponseFormat
from asr_server.transcript import Transcript, text_of
from asr_server.transcripts.formats import bodies, subtitles, table, to_json
from asr_server.transcripts.formats.markdown import markdown

Format = ResponseFormat | Literal["tsv"]
# The fields that shape a rendering, and leave the words as they are.
LAYOUT_FIELDS = (
    "response_format",
    "timestamp_granularities",
    "word_timestamps",
    "include",
    "max_line_width",
    "max_line_count",
    "max_cue_seconds",
    "min_cue_seconds",
    "max_chars_per_second",
)

ESTIMATED_CUES = (
    "The model gave no word times, so cue times are estimates: the text is spread over the "
    "detected speech."
)
UNTIMED_WORDS = "word_timestamps was not applied to all the text: the model gave no word times."
UNUSED_REFERENCES = (
    "known_speaker_references were not used. Add diarize=true, or use diarized_json."
)


class Rendering(NamedTuple):
    body: bytes
    kind: Format
    warnings: tuple[str, ...]


def rendering(transcript: Transcript, request: Request, kind: Format | None = None) -> Rendering:
    """An answer in the request's own format, or in `kind`, with all of its warnings."""
    kind = kind or request.response_format
    transcript = with_format_warnings(transcript, [kind], request)
    return Rendering(render(transcript, kind, request).encode(), kind, transcript.warnings)


def render(transcript: Transcript, kind: Format, request: Request) -> str:
    """`request` gives the layout, such as the width of subtitles."""
    match kind:
        case "text":
            return _text(transcript)
        case "srt":
            return subtitles.srt(transcript, request.cue_limits)
        case "vtt":
            return subtitles.vtt(transcript, request.cue_limits)
        case "md":
            return markdown(transcript)
        case "tsv":
            is_named = any(segment.speaker for segment in transcript.segments)
            return table.tsv(transcript, with_speakers=request.has_speakers or is_named)
    return json.dumps(as_body(transcript, kind, request).wire(), ensure_ascii=False) + "\n"


def as_body(transcript: Transcript, kind: ResponseFormat, request: Request) -> bodies.Transcription:
    """The format as JSON. Subtitles go in a key of their own, as a stream's last event needs."""
    body: bodies.Transcription
    if kind == "verbose_json":
        body = to_json.verbose(transcript)
    elif kind == "diarized_json" or request.by_voice:
        body = to_json.diarized(transcript)
    else:
        body = to_json.plain(transcript)
    if request.wants_words or request.word_timestamps:
        body.words = to_json.words(transcript.segments)
    if "logprobs" in request.include:
        body.logprobs = to_json.logprobs(transcript.segments)
    if "subtitles" in request.include or kind == "srt":
        body.srt = render(transcript, "srt", request)
    if "subtitles" in request.include or kind == "vtt":
        body.vtt = render(transcript, "vtt", request)
    if kind == "md":
        body.md = markdown(transcript)
    return body


def for_webservice(
    transcript: Transcript, request: Request, output: Literal["txt", "vtt", "srt", "tsv", "json"]
) -> Rendering:
    """A format of whisper-asr-webservice. Its JSON has the language's code, not its name."""
    if output != "json":
        return rendering(transcript, request, "text" if output == "txt" else output)
    transcript = with_format_warnings(transcript, [output], request)
    body = as_body(transcript, "verbose_json", request).wire()
    body["language"] = next(iter(transcript.languages), "und")
    return Rendering(json.dumps(body, ensure_ascii=False).encode(), output, transcript.warnings)


def last_event(transcript: Transcript, request: Request) -> str:
    """The JSON of a stream's `transcript.text.done`, which carries the whole format."""
    kind, used = request.response_format, transcript.counts
    body = as_body(with_format_warnings(transcript, [kind], request), kind, request)
    inputs = {name: used[name] for name in ("audio_tokens", "text_tokens")}
    usage = {
        "type": "tokens",  # the only form that this event may have
        "input_tokens": sum(inputs.values()),
        "input_token_details": inputs,
        "output_tokens": used["output_tokens"],
        "total_tokens": sum(inputs.values()) + used["output_tokens"],
    }
    event = {"type": "transcript.text.done"} | body.wire() | {"usage": usage}
    return json.dumps(event, ensure_ascii=False)


def with_format_warnings(
    transcript: Transcript, kinds: Collection[str], request: Request
) -> Transcript:
    cues = "srt" in kinds or "vtt" in kinds or "subtitles" in request.include
    warnings = list(transcript.warnings)
    if not all(segment.words for segment in transcript.segments):
        warnings += [ESTIMATED_CUES] * cues + [UNTIMED_WORDS] * request.word_timestamps
    warnings += request_warnings(request)
    return replace(transcript, warnings=tuple(dict.fromkeys(warnings)))


def request_warnings(request: Request) -> list[str]:
    return [UNUSED_REFERENCES] * bool(request.known_speaker_references and not request.by_voice)


def _text(transcript: Transcript) -> str:
    """One line, or a line for each turn where there are speakers."""
    turns = groupby(transcript.segments, lambda segment: segment.speaker)
    return "\n".join((f"{who}: " if who else "") + text_of(said) for who, said in turns) + "\n"
