"""Fill the JSON bodies from a transcript. docs/api.md says how each number is measured."""

import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import regex

from asr_server.text.languages import NAMES
from asr_server.text.words import spaced
from asr_server.transcript import Segment, Transcript, Turn, Word, seconds
from asr_server.transcripts.formats import bodies

_AROUND_A_WORD = r"[[\s\p{P}]--[%#&@]]+"
_OPENING = regex.compile(f"(?V1)^{_AROUND_A_WORD}")
_CLOSING = regex.compile(f"(?V1r){_AROUND_A_WORD}$")  # backwards, or it is tried at each sign


def plain(transcript: Transcript) -> bodies.Transcription:
    return bodies.Transcription(**_common(transcript), model=transcript.model or None)


def verbose(transcript: Transcript) -> bodies.Verbose:
    spoken = "en" if transcript.task == "translate" else next(iter(transcript.languages), "")
    return bodies.Verbose(
        **_detailed(transcript),
        language=NAMES.get(spoken, spoken or "unknown"),
        segments=segments(transcript.segments),
    )


def diarized(transcript: Transcript) -> bodies.Diarized:
    return bodies.Diarized(**_detailed(transcript), segments=turns(transcript.segments))


def segments(found: Sequence[Segment], first_id: int = 0, before: str = "") -> list[bodies.Segment]:
    """The segments' bodies. Texts keep the space that joins them, and add up to the whole."""
    texts = spaced((segment.text for segment in found), before)
    return [
        bodies.Segment(
            id=number if segment.number is None else segment.number,
            seek=round(1000 * seconds(segment.start)) // 10,
            start=seconds(segment.start),
            end=seconds(segment.end),
            text=text,
            tokens=[token.id for token in segment.tokens],
            temperature=segment.temperature,
            avg_logprob=segment.avg_logprob,
            compression_ratio=len(text.encode()) / len(zlib.compress(text.encode())),
            no_speech_prob=segment.no_speech_prob,
            finish_reason=segment.finish_reason,
            language=segment.language,
            speaker=segment.speaker,
            words=[_word(word, word.text) for word in segment.words] or None,
            speech=[(seconds(start), seconds(end)) for start, end in segment.speech] or None,
            cue=segment.cue,
            model=segment.model,
        )
        for number, (segment, text) in enumerate(zip(found, texts, strict=True), first_id)
    ]


def turns(found: Sequence[Segment], first_id: int = 0) -> list[bodies.Turn]:
    return [
        bodies.Turn(
            id=f"seg_{number if segment.number is None else segment.number}",
            start=seconds(segment.start),
            end=seconds(segment.end),
            text=segment.text,
            speaker=segment.speaker or "A",
        )
        for number, segment in enumerate(found, first_id)
    ]


def words(found: Sequence[Segment]) -> list[bodies.Word]:
    return [_word(word, _bare(word.text)) for segment in found for word in segment.words]


def logprobs(found: Sequence[Segment]) -> list[bodies.Logprob]:
    return [
        bodies.Logprob(token=t.data.decode(errors="ignore"), logprob=t.logprob, bytes=list(t.data))
        for segment in found
        for t in segment.tokens
    ]


def _common(transcript: Transcript) -> dict[str, Any]:
    return {
        "text": transcript.text,
        "usage": bodies.Usage(seconds=math.ceil(seconds(transcript.duration))),
        "languages": [bodies.Language(code=code) for code in transcript.languages],
        "warnings": list(transcript.warnings) or None,
    }


def speaker_turns(turns: Iterable[Turn]) -> list[bodies.SpeakerTurn]:
    return [
        bodies.SpeakerTurn(start=seconds(start), end=seconds(end), speaker=speaker)
        for start, end, speaker in turns
    ]


def _detailed(transcript: Transcript) -> dict[str, Any]:
    heard = speaker_turns(transcript.turns)
    return _common(transcript) | {
        "task": transcript.task,
        "duration": seconds(transcript.duration),
        "skipped_seconds": seconds(transcript.skipped),
        "model": transcript.model,
        "model_revision": transcript.revision,
        "server_version": transcript.server_version,
        "turns": heard or None,
    }


def _word(word: Word, text: str) -> bodies.Word:
    start, end = seconds(word.start), seconds(word.end)
    probability = round(word.probability, 4)
    return bodies.Word(
        word=text, start=start, end=end, probability=probability, speaker=word.speaker
    )


def _bare(text: str) -> str:
    """A word without the spaces and punctuation around it, as OpenAI gives words."""
    return str(_CLOSING.sub("", _OPENING.sub("", text)) or text.strip())
