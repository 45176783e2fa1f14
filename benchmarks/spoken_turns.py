"""One person's turns, each alone: cut from real conversations, or synthesised.

A manifest's row needs `turns` (each speaker's text, in order) or `rttm` (their times).
"""

from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from asr_server.audio.window import frame_levels
from asr_server.text.words import bare
from asr_server.transcript import SAMPLE_RATE
from benchmarks import servers
from benchmarks.corpus import decoded
from benchmarks.dialogues import HALVES
from benchmarks.speakers import ask, reference_turns, rows_in
from tests.support.speech import VOICES, join, say, silence

MARGIN_SECONDS = 0.4  # of the recording that is kept round a turn, if nobody else speaks in it
SHORTEST_GAP_SECONDS, LONGEST_TURN_SECONDS = 0.25, 30
PAUSE_SECONDS = (0.5, 0.7, 0.9, 1.2)  # at each | below, in turn
HESITATIONS = (
    "I would like to book a table for, um, | four people tomorrow evening.",
    "Could you send it to my office, and | leave a note at the door?",
    "The heating stopped last night, because | the pump made a strange noise.",
    "I was looking for the, uh, | the blue one with the long sleeves.",
    "We can come on Monday, or | later in the week if that is easier.",
    "I tried to sign in again, but | it would not take my password.",
    "Well, um, | I am not sure that I understand the bill.",
    "Please put me through to the | person who handles returns.",
    "It hurts when I stand up, and, uh, | also when I climb the stairs.",
    "I need to change my flight to | the early one on Friday.",
    "Can you tell me whether, um, | the shop is open on Sundays?",
    "The parcel came yesterday with | a large hole in its side.",
)
NUMBERS = (
    "My number is four one five, | five five five, | zero one three two.",
    "You can reach me on two zero two, | five five five, | zero one nine eight.",
    "The card is four five three nine, | one four eight eight, | zero three four three, | "
    "six four six seven.",
    "It is five five one zero, | two seven nine three, | eight one six two, | four nine one five.",
    "The account is seven three, | nine two, | six one eight four.",
    "Call three one two, | five five five, | zero one seven six.",
    "I paid two thousand, | five hundred dollars.",
    "It comes to three hundred and | twenty six pounds.",
)


@dataclass(frozen=True)
class SpokenTurn:
    kind: str
    samples: np.ndarray
    start: float  # of its speech, in seconds
    end: float
    text: str | None  # where there is a reference that is fit to score by

    @property
    def noise_level(self) -> float:
        return float(np.percentile(frame_levels(self.samples), 3))


def all_turns(server: servers.Server, folder: Path, half: str) -> list[SpokenTurn]:
    """The halves have different interviews and sentences. They share the conversations."""
    talks = [row for row in rows_in(folder, ["talks"], half) if "turns" in row]
    timed = [row for row in rows_in(folder, ["conversations"], "all") if row.get("rttm")]
    return [
        *(turn for row in talks for turn in _interview_turns(server, row)),
        *[turn for row in timed for turn in _timed_turns(row)][HALVES[half]],
        *_synthesised("hesitations", HESITATIONS[HALVES[half]]),
        *_synthesised("numbers", NUMBERS[HALVES[half]]),
    ]


def _interview_turns(server: servers.Server, row: dict):
    """The times come from our own transcript. A turn is used if its edges' words are in that."""
    fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
    words = ask(server, row["path"].read_bytes(), language=row["language"], **fields)["words"]
    spoken = [turn["text"].split() for turn in row["turns"]]
    ours, theirs = [_key(w["word"]) for w in words], [_key(w) for turn in spoken for w in turn]
    blocks = Levenshtein.opcodes(theirs, ours).as_matching_blocks()
    found = {block.a + n: block.b + n for block in blocks for n in range(block.size)}
    samples, edges = decoded(row["path"]), accumulate(map(len, spoken), initial=0)
    for turn, (start, end) in zip(row["turns"], pairwise(edges), strict=True):
        first, last = found.get(start), found.get(end - 1)
        if first and last is not None and last + 1 < len(words):
            own = words[first]["start"], words[last]["end"]
            others = words[first - 1]["end"], words[last + 1]["start"]
            yield from _cut("interviews", samples, own, others, turn["text"])


def _key(word: str) -> str:
    return {"okay": "ok"}.get(bare(word), bare(word))


def _timed_turns(row: dict):
    tracks = reference_turns(row).itertracks(yield_label=True)
    runs = [[each for each, _, _ in run] for _, run in groupby(tracks, lambda track: track[2])]
    spans, samples = [(run[0].start, max(s.end for s in run)) for run in runs], decoded(row["path"])
    for number in range(1, len(spans) - 1):
        others = max(end for _, end in spans[:number]), spans[number + 1][0]
        yield from _cut("conversations", samples, spans[number], others, None)


def _cut(kind, samples, own, others, text):
    (start, end), (before, after) = own, others
    is_apart = before <= start and after - end >= SHORTEST_GAP_SECONDS
    if is_apart and end - start <= LONGEST_TURN_SECONDS:
        first = max((before + start) / 2, start - MARGIN_SECONDS)
        last = min((end + after) / 2, end + MARGIN_SECONDS)
        part = samples[round(first * SAMPLE_RATE) : round(last * SAMPLE_RATE)]
        yield SpokenTurn(kind, part, start - first, end - first, text)


def _synthesised(kind: str, sentences):
    for number, (sentence, voice) in enumerate((s, v) for s in sentences for v in VOICES):
        pause = silence(PAUSE_SECONDS[number % len(PAUSE_SECONDS)])
        *phrases, last = (_trimmed(say(part.strip(), voice)) for part in sentence.split("|"))
        speech = join(*(part for phrase in phrases for part in (phrase, pause)), last)
        margin, seconds = silence(MARGIN_SECONDS), len(speech) / SAMPLE_RATE
        text = sentence.replace(" |", "") if kind == "hesitations" else None
        samples = join(margin, speech, margin)
        yield SpokenTurn(kind, samples, MARGIN_SECONDS, MARGIN_SECONDS + seconds, text)


def _trimmed(samples: np.ndarray) -> np.ndarray:
    [audible] = np.nonzero(np.abs(samples) > 0.01 * np.abs(samples).max())
    return samples[audible[0] : audible[-1]]
