"""Files made from a verbose JSON result, whether it is new, from a server, or saved long ago."""

import csv
import io
import json

from asr_server.formats import bodies, render, subtitles
from asr_server.request import Request
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Transcript, Word


def render_as(result: bodies.Verbose, kind: str, request: Request) -> str:
    if kind == "json":
        return json.dumps(result.wire(), ensure_ascii=False) + "\n"
    transcript = Transcript(tuple(map(_segment, result.segments)), _samples(result.duration))
    match kind:
        case "srt":
            return subtitles.srt(transcript, request.cue_limits)
        case "vtt":
            return subtitles.vtt(transcript, request.cue_limits)
        case "tsv":
            return _table(transcript, with_speakers=request.channels)
    return render.as_text(transcript)


def style(kind: str, request: Request) -> str:
    """The options that change this format, though the words stay the same."""
    if kind in ("srt", "vtt"):
        return f"{request.max_line_width} {request.max_line_count} {request.max_cue_seconds:g}"
    extras = ["words"] * request.wants_words + ["logprobs"] * ("logprobs" in request.include)
    return " ".join(extras) if kind == "json" else ""


def _table(transcript: Transcript, with_speakers: bool) -> str:
    """Milliseconds, as OpenAI's Whisper command writes them."""
    table = io.StringIO()
    writer = csv.writer(table, delimiter="\t", lineterminator="\n")
    writer.writerow(["start", "end", *["speaker"] * with_speakers, "text"])
    for segment in transcript.segments:
        times = map(subtitles.milliseconds, (segment.start, segment.end))
        cells = [*[segment.speaker or ""] * with_speakers, segment.text]
        # A spreadsheet takes a cell that opens with one of these for a formula.
        writer.writerow([*times, *(" " * c.startswith(tuple("=+-@")) + c for c in cells)])
    return table.getvalue()


def _segment(body: bodies.Segment) -> Segment:
    words = (
        Word(_samples(w.start), _samples(w.end), w.word, w.probability) for w in body.words or ()
    )
    return Segment(
        start=_samples(body.start),
        end=_samples(body.end),
        text=body.text.lstrip(),
        language=body.language,
        tokens=(),
        temperature=body.temperature,
        no_speech_prob=body.no_speech_prob,
        finish_reason=body.finish_reason,
        words=tuple(words),
        speech=tuple(Span(_samples(start), _samples(end)) for start, end in body.speech or ()),
        speaker=body.speaker,
    )


def _samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)
