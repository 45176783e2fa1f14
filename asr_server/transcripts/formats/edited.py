"""Read a stored result that someone may have edited by hand. Each segment's own keys count."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from asr_server.errors import InvalidOption
from asr_server.text.files import UNICODE_OR_WESTERN, read_text_file
from asr_server.text.words import tidy
from asr_server.transcript import Segment, Span, Transcript
from asr_server.transcripts.editing.corrections import Correction, corrected
from asr_server.transcripts.estimates import stretched
from asr_server.transcripts.formats import bodies, stored

UNUSED_TEXT = (
    "The `text` at the top of the JSON, or a segment's `words`, has been edited. Such edits are "
    "not used: only each segment's own `text` counts."
)
LONGEST_SECONDS = 10**7
# A segment that is added by hand needs only its start, end and text.
_OPTIONAL = {"tokens": [], "finish_reason": "stop"} | dict.fromkeys(
    ("id", "seek", "temperature", "avg_logprob", "compression_ratio", "no_speech_prob"), 0
)


def read(file: Path) -> Transcript:
    """The transcript in a JSON file, with its edits. An error names the file and the place."""
    try:
        body = _body(json.loads(read_text_file(file, UNICODE_OR_WESTERN).text))
    except OSError as error:
        raise InvalidOption(f"Cannot read {file}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise InvalidOption(
            f"{file}, line {error.lineno}, column {error.colno}: {error.msg}, after "
            f'{error.doc[: error.pos][-40:]!r}. Mend it there. A quote in text is written \\".'
        ) from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        raise InvalidOption(f"{file}, {place[1:]}: {problem['msg']}. Mend it there.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidOption(f"{file}: {error}") from None
    found = stored.transcript_of(body)
    edits = {
        number: Correction(text=segment.text, speaker=segment.speaker)
        for number, segment in enumerate(found.segments)
    }
    heard = replace(found, segments=tuple(map(_as_heard, found.segments)))
    if _is_whole(body) and tidy(body.text) != heard.text:
        heard = replace(heard, warnings=(*heard.warnings, UNUSED_TEXT))
    return corrected(heard, edits)


def _body(data: Any) -> bodies.Verbose:
    if not isinstance(data, dict) or not isinstance(data.get("segments"), list):
        raise ValueError("it has no segments. Give a result in the json or verbose_json format.")
    if data.get("format_version", 1) != 1:
        raise ValueError("it is from a later release. Upgrade asr-server.")
    segments = [_OPTIONAL | each if isinstance(each, dict) else each for each in data["segments"]]
    body = bodies.Verbose.model_validate(data | {"segments": segments})
    times = [
        ("duration", body.skipped_seconds, body.skipped_seconds),
        ("duration", 0, body.duration),
        *((f"turns[{n}]", turn.start, turn.end) for n, turn in enumerate(body.turns or ())),
    ]
    for number, segment in enumerate(body.segments):
        spans = [(part.start, part.end) for part in (segment, *(segment.words or ()))]
        times += [(f"segments[{number}]", a, b) for a, b in (*spans, *(segment.speech or ()))]
    for place, start, end in times:
        if not 0 <= start <= end <= LONGEST_SECONDS:
            raise ValueError(f"{place} has the times {start} to {end}. Put them in order, from 0.")
    body.segments.sort(key=lambda segment: segment.start)
    return body


def _is_whole(body: bodies.Verbose) -> bool:
    """Whether no segment was added or removed, and each has words to show an edit by."""
    return all(s.id == number and s.words for number, s in enumerate(body.segments))


def _as_heard(segment: Segment) -> Segment:
    """The segment as its words spell it. If only its start or end was moved, they move too."""
    if not segment.words:
        return replace(segment, cue=None)
    spelt = "".join(word.text for word in segment.words).strip()
    if spelt != segment.text.strip():  # it may have been split or merged, which moves no word
        inside = [w for w in segment.words if segment.start <= (w.start + w.end) / 2 <= segment.end]
        return replace(segment, text=spelt, words=tuple(inside))
    words = stretched(segment.words, Span(segment.start, segment.end))
    return replace(segment, text=spelt, words=tuple(words))
