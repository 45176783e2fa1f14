"""Write and read the stored form of a transcript, which is its `verbose_json`.

Rendering the result with the same options gives the same JSON again.
"""

import json
from collections.abc import Iterator

from asr_server.errors import InvalidOption
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Token, Transcript, Turn, Word
from asr_server.transcripts.formats import bodies, to_json


def written(transcript: Transcript) -> bytes:
    """The transcript as JSON, with everything that any format can need."""
    body = to_json.verbose(transcript)
    body.logprobs = to_json.logprobs(transcript.segments)
    return json.dumps(body.wire(), ensure_ascii=False).encode()


def read(data: bytes) -> Transcript:
    try:
        return transcript_of(bodies.Verbose.model_validate_json(data))
    except (ValueError, OverflowError):
        raise InvalidOption(
            "The stored result is damaged, or is from a later release. Upgrade asr-server, or "
            "transcribe the recording again with --overwrite."
        ) from None


def transcript_of(body: bodies.Verbose) -> Transcript:
    # After a segment has been deleted by hand, they cannot be matched to the tokens.
    fits = len(body.logprobs or ()) == sum(len(segment.tokens) for segment in body.segments)
    logprobs = iter(body.logprobs or () if fits else ())
    return Transcript(
        segments=tuple(_segment(segment, logprobs) for segment in body.segments),
        duration=_samples(body.duration),
        warnings=tuple(body.warnings or ()),
        task=body.task,
        model=body.model,
        revision=body.model_revision,
        skipped=_samples(body.skipped_seconds),
        server_version=body.server_version,
        turns=tuple(turns_of(body.turns or [])),
    )


def turns_of(turns: list[bodies.SpeakerTurn]) -> list[Turn]:
    return [Turn(_samples(turn.start), _samples(turn.end), turn.speaker) for turn in turns]


def _segment(body: bodies.Segment, logprobs: Iterator[bodies.Logprob]) -> Segment:
    words = (
        Word(_samples(w.start), _samples(w.end), w.word, w.probability, body.speaker)
        for w in body.words or ()
        if w.word.strip()
    )
    return Segment(
        start=_samples(body.start),
        end=_samples(body.end),
        text=body.text.lstrip(),
        language=body.language,
        tokens=tuple(_token(id, next(logprobs, None), body.avg_logprob) for id in body.tokens),
        temperature=body.temperature,
        no_speech_prob=body.no_speech_prob,
        finish_reason=body.finish_reason,
        words=tuple(words),
        speech=tuple(Span(_samples(start), _samples(end)) for start, end in body.speech or ()),
        speaker=body.speaker,
        avg_logprob=body.avg_logprob,
        cue=body.cue,
        model=body.model,
    )


def _token(id: int, entry: bodies.Logprob | None, mean_logprob: float) -> Token:
    """A stored token. Its bytes and log-probability are there only with `logprobs`."""
    return Token(id, bytes(entry.bytes), entry.logprob) if entry else Token(id, b"", mean_logprob)


def _samples(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)
