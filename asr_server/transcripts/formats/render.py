"""Every output format, from one transcript. The API and the batch command both use this."""

import json
from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from typing import Literal, NamedTuple

from asr_server.transcript import Transcript, text_of
from asr_server.transcripts.formats import bodies, subtitles, table, to_json
from asr_server.transcripts.formats.docx import docx
from asr_server.transcripts.formats.layout import Format, Layout, ResponseFormat
from asr_server.transcripts.formats.markdown import markdown

ESTIMATED_CUES = (
    "The model gave no word times, so cue times are estimates: the text is spread over the "
    "detected speech."
)
UNTIMED_WORDS = "word_timestamps was not applied to all the text: the model gave no word times."
# The format of a file with each extension. The commands name formats by these.
EXTENSIONS: dict[str, Format] = {
    "txt": "text",
    "srt": "srt",
    "vtt": "vtt",
    "json": "verbose_json",
    "tsv": "tsv",
    "md": "md",
    "docx": "docx",
}


class Rendering(NamedTuple):
    body: bytes
    kind: Format
    warnings: tuple[str, ...]


def rendering(transcript: Transcript, layout: Layout, kind: Format | None = None) -> Rendering:
    """An answer in the layout's own format, or in `kind`, with all of its warnings."""
    kind = kind or layout.response_format
    transcript = with_format_warnings(transcript, [kind], layout)
    body = file_content(transcript, kind, layout)
    return Rendering(body if isinstance(body, bytes) else body.encode(), kind, transcript.warnings)


def file_content(transcript: Transcript, kind: Format, layout: Layout) -> str | bytes:
    return docx(transcript) if kind == "docx" else render(transcript, kind, layout)


def render(transcript: Transcript, kind: Format, layout: Layout) -> str:
    """A format that is text."""
    match kind:
        case "text":
            return _text(transcript)
        case "srt":
            return subtitles.srt(transcript, layout)
        case "vtt":
            return subtitles.vtt(transcript, layout)
        case "md":
            return markdown(transcript)
        case "tsv":
            is_named = any(segment.speaker for segment in transcript.segments)
            return table.tsv(transcript, with_speakers=layout.has_speakers or is_named)
    return json.dumps(as_body(transcript, kind, layout).wire(), ensure_ascii=False) + "\n"


def as_body(transcript: Transcript, kind: ResponseFormat, layout: Layout) -> bodies.Answer:
    """The format as JSON. Subtitles go in a key of their own, as a stream's last event needs."""
    body: bodies.Answer
    if kind == "verbose_json":
        body = to_json.verbose(transcript)
    elif kind == "diarized_json" or layout.has_turns:
        body = to_json.diarized(transcript)
    else:
        body = to_json.plain(transcript)
    if layout.wants_words or layout.word_timestamps:
        body.words = to_json.words(transcript.segments)
    if "logprobs" in layout.include:
        body.logprobs = to_json.logprobs(transcript.segments)
    if "subtitles" in layout.include or kind == "srt":
        body.srt = render(transcript, "srt", layout)
    if "subtitles" in layout.include or kind == "vtt":
        body.vtt = render(transcript, "vtt", layout)
    if kind == "md":
        body.md = markdown(transcript)
    return body


def for_webservice(
    transcript: Transcript, layout: Layout, output: Literal["txt", "vtt", "srt", "tsv", "json"]
) -> Rendering:
    """A format of whisper-asr-webservice. Its JSON has the language's code, not its name."""
    if output != "json":
        return rendering(transcript, layout, "text" if output == "txt" else output)
    transcript = with_format_warnings(transcript, [output], layout)
    body = as_body(transcript, "verbose_json", layout).wire()
    body["language"] = next(iter(transcript.languages), "und")
    return Rendering(json.dumps(body, ensure_ascii=False).encode(), output, transcript.warnings)


def last_event(transcript: Transcript, layout: Layout) -> str:
    """The JSON of a stream's `transcript.text.done`, which carries the whole format."""
    kind, used = layout.response_format, transcript.counts
    body = as_body(with_format_warnings(transcript, [kind], layout), kind, layout)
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
    transcript: Transcript, kinds: Collection[str], layout: Layout
) -> Transcript:
    cues = "srt" in kinds or "vtt" in kinds or "subtitles" in layout.include
    warnings = list(transcript.warnings)
    if not all(segment.words for segment in transcript.segments):
        if cues:
            warnings.append(ESTIMATED_CUES)
        if layout.word_timestamps:
            warnings.append(UNTIMED_WORDS)
    return replace(transcript, warnings=tuple(dict.fromkeys(warnings)))


def _text(transcript: Transcript) -> str:
    """One line, or a line for each turn where there are speakers."""
    turns = groupby(transcript.segments, lambda segment: segment.speaker)
    return "\n".join((f"{who}: " if who else "") + text_of(said) for who, said in turns) + "\n"
