"""A job as the passages that a search can find. This may run in a process of its own."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from asr_server.jobs.job import Hit
from asr_server.text.search_terms import beginnings, terms
from asr_server.transcript import Transcript, seconds
from asr_server.transcripts.segments import running_words, words_of

OVERLAP = 8  # words of what follows, so that a phrase is found across a segment's end


class Passage(NamedTuple):
    terms: str  # their digests, in order
    body: str | None  # the JSON of a segment's id, its own words' count, and the timed words


def digest(term: str) -> str:
    """What the databases index. It needs no escaping, and no tokenizer of theirs can cut it."""
    return hashlib.blake2s(term.encode(), digest_size=6).hexdigest()


def of_name(name: str) -> Passage:
    whole = terms(name)
    return Passage(_indexed([*whole, *chain(*map(beginnings, whole))]), None)


def of_speech(transcript: Transcript) -> list[Passage]:
    words, found, start = running_words(transcript.segments), [], 0
    for segment in transcript.segments:
        count = len(words_of(segment))
        run = words[start : start + count + OVERLAP]
        timed = [(word.text, seconds(word.start), seconds(word.end)) for word in run]
        body = json.dumps([segment.number, count, timed], ensure_ascii=False, separators=",:")  # type: ignore[arg-type]
        found.append(Passage(_indexed(chain(*(terms(word.text) for word in run))), body))
        start += count
    return found


def hit_in(body: str, phrases: Sequence[tuple[str, ...]]) -> Hit | None:
    """The passage as a hit. None if all that was sought lies in the words that follow it."""
    id, count, words = json.loads(body)
    placed = [(term, place) for place, word in enumerate(words) for term in terms(word[0])]
    said, spans = [term for term, _ in placed], []
    for phrase in phrases:
        starts = (at for at in range(len(said)) if tuple(said[at : at + len(phrase)]) == phrase)
        spans += [(placed[at][1], placed[at + len(phrase) - 1][1]) for at in islice(starts, 1)]
    if len(spans) < len(phrases) or (first := min(spans)[0]) >= count:
        return None
    last = max(end for _, end in spans)
    text = "".join(word[0] for word in words[: max(count, last + 1)]).strip()
    return Hit(segment=id, text=text, start=words[first][1], end=words[last][2])


def _indexed(found: Iterable[str]) -> str:
    return " ".join(map(digest, found))
