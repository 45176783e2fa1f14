"""From a request's response_format to its answer."""

from dataclasses import replace
from itertools import groupby

from asr_server.formats import bodies, subtitles, to_json
from asr_server.request import Request
from asr_server.transcript import Transcript, text_of

ESTIMATED_CUES = (
    "There are no word times here, so cue times are estimates: the text is spread over the "
    "detected speech."
)
UNUSED_REFERENCES = (
    "known_speaker_references were not used: speakers are told apart by channel, not by voice, "
    "and known_speaker_names go to the channels in order."
)


def with_format_warnings(transcript: Transcript, request: Request) -> Transcript:
    cues = request.response_format in ("srt", "vtt") or "subtitles" in request.include
    warnings = list(transcript.warnings)
    if cues and not all(segment.words for segment in transcript.segments):
        warnings.append(ESTIMATED_CUES)
    if request.known_speaker_references:
        warnings.append(UNUSED_REFERENCES)
    return replace(transcript, warnings=tuple(dict.fromkeys(warnings)))


def as_body(transcript: Transcript, request: Request) -> bodies.Transcription:
    body: bodies.Transcription
    if request.response_format == "verbose_json":
        body = to_json.verbose(transcript, request.wants_words)
    elif request.response_format == "diarized_json":
        body = to_json.diarized(transcript)
    else:
        body = to_json.plain(transcript)
    if "logprobs" in request.include:
        body.logprobs = to_json.logprobs(transcript.segments)
    if "subtitles" in request.include or request.response_format == "srt":
        body.srt = subtitles.srt(transcript, request.cue_limits)
    if "subtitles" in request.include or request.response_format == "vtt":
        body.vtt = subtitles.vtt(transcript, request.cue_limits)
    return body


def as_text(transcript: Transcript) -> str:
    """One line, or a line a turn where there are speakers."""
    turns = groupby(transcript.segments, lambda segment: segment.speaker)
    return "\n".join((f"{who}: " if who else "") + text_of(said) for who, said in turns) + "\n"
