"""Timed words in the shapes of Deepgram's answers."""

import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from statistics import fmean
from typing import Any

import regex

from asr_server import __version__
from asr_server.server.deepgram.query import Query
from asr_server.text.words import join
from asr_server.transcript import SAMPLE_RATE, Segment, Transcript, Word, seconds
from asr_server.transcripts.formats.markdown import paragraphs
from asr_server.transcripts.segments import running_words, sentences, words_of

Body = dict[str, Any]

_EDGE_MARKS = regex.compile(
    r"(?V1)^[\p{P}\s--[#@&]]+?(?=-?\.?\d|[^\p{P}\s]|[#@&])|[\p{P}\s--[%#]]+$"
)


def alternative(segments: Sequence[Segment], query: Query) -> Body:
    """Where there are speakers, their names must be numbers."""
    body = _spoken(_words(segments), query)
    is_open = query.language.lower() == "multi"
    languages = Transcript(tuple(segments), 0).languages
    return body | ({"languages": languages} if is_open and languages else {})


def model_of(name: str) -> tuple[str, Body]:
    """An id for a model, and its description."""
    id = str(uuid.uuid5(uuid.NAMESPACE_URL, name))
    return id, {"name": name, "version": __version__, "arch": "asr-server"}


def metadata(request_id: str, sha256: str, samples: int, channels: int, model: str) -> Body:
    id, about = model_of(model)
    return {
        "transaction_key": "deprecated",
        "request_id": request_id,
        "sha256": sha256,
        "created": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "duration": seconds(samples),
        "channels": channels,
        "models": [id],
        "model_info": {id: about},
    }


def with_warnings(about: Body, warnings: Sequence[str]) -> Body:
    listed = [{"parameter": "", "type": "warning", "message": each} for each in warnings]
    return about | ({"warnings": listed} if listed else {})


def results(channels: Sequence[Sequence[Segment]], query: Query) -> Body:
    """Of a whole file."""
    body: Body = {"channels": [_channel(segments, query) for segments in channels]}
    if query.utterances:
        found = (
            _utterance(words, query) | {"channel": number}
            for number, segments in enumerate(channels)
            for words in _utterances(_words(segments), query)
        )
        body["utterances"] = sorted(found, key=lambda utterance: utterance["start"])
    return body


def _channel(segments: Sequence[Segment], query: Query) -> Body:
    best = alternative(segments, query)
    if query.paragraphs or query.smart_format:
        best["paragraphs"] = _paragraphs(segments, query)
    languages = Transcript(tuple(segments), 0).languages
    detected = {"detected_language": languages[0]} if languages and query.detect_language else {}
    return {"alternatives": [best]} | detected


def _words(segments: Sequence[Segment]) -> list[Word]:
    """With their segment's speaker, which estimated words lack."""
    return running_words([_timed(segment).spoken_by(segment.speaker) for segment in segments])


def _timed(segment: Segment) -> Segment:
    """Where the model times no words, each is as sure as its segment."""
    sure = math.exp(segment.avg_logprob)
    estimated = (replace(word, probability=sure) for word in words_of(segment))
    return segment if segment.words else replace(segment, words=tuple(estimated))


def _spoken(words: Sequence[Word], query: Query) -> Body:
    listed = [_word(word, query) for word in words]
    written = "".join(word.text for word in words).strip()
    return {
        "transcript": written if query.is_punctuated else join(each["word"] for each in listed),
        "confidence": round(fmean([word.probability for word in words] or [0]), 4),
        "words": listed,
    }


def _word(word: Word, query: Query) -> Body:
    return {
        "word": _EDGE_MARKS.sub("", word.text).strip().lower(),
        "punctuated_word": word.text.strip(),
        **_times([word]),
        "confidence": round(word.probability, 4),
        **_speaker(word.speaker, query),
    }


def _times(words: Sequence[Word]) -> Body:
    return {"start": seconds(words[0].start), "end": seconds(words[-1].end)}


def _speaker(name: str | None, query: Query) -> Body:
    return {"speaker": int(name)} if name and query.has_speakers else {}


def _utterances(words: Sequence[Word], query: Query) -> Iterator[Sequence[Word]]:
    start = 0
    for place, word in enumerate(words, 1):
        following = words[place] if place < len(words) else None
        is_pause = not following or following.start - word.end >= query.utt_split * SAMPLE_RATE
        if is_pause or (following and following.speaker != word.speaker):
            yield words[start:place]
            start = place


def _utterance(words: Sequence[Word], query: Query) -> Body:
    named = {"id": str(uuid.uuid4()), **_speaker(words[0].speaker, query)}
    return _times(words) | _spoken(words, query) | named


def _paragraphs(segments: Sequence[Segment], query: Query) -> Body:
    listed, text = [], ""
    for speaker, run in groupby(segments, lambda segment: segment.speaker):
        own, who = list(run), _speaker(speaker, query)
        for words in paragraphs(own):
            parts = (words[part] for part in sentences(words, own[0].language))
            said = [{"text": "".join(w.text for w in p).strip(), **_times(p)} for p in parts]
            listed.append({"sentences": said, "num_words": len(words), **_times(words), **who})
            label = f"Speaker {speaker}: " if who else ""
            text += f"\n{label}{join(each['text'] for each in said)}\n"
    return {"transcript": text.rstrip(), "paragraphs": listed}
