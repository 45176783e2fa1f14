"""Give each word a speaker. The sound decides, and the text settles where a turn begins."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise

import numpy as np

from asr_server.audio.window import Samples
from asr_server.diarization.untimed import fitted_words
from asr_server.text.words import ends_clause, ends_sentence, may_part
from asr_server.transcript import SAMPLE_RATE, Segment, Word
from asr_server.transcripts.segments import split

BLUR = 0.05  # seconds by which a word's time may be off
# Costs, in log odds, of a change of speaker after a word. A pause lowers them.
AFTER_SENTENCE, AFTER_CLAUSE, MID_CLAUSE = 0.5, 1.0, 4.0
HALVING_PAUSE = 0.3  # seconds
NEIGHBOURS = 8  # snippets on each side of a word that are looked at
DOUBT = 0.02  # the chance that the sound misleads about a word


def speakers_of(
    segments: Sequence[Segment], spans: Samples, chances: Samples
) -> Iterator[tuple[Segment, int]]:
    """The segments, cut wherever the speaker changes, and the speaker of each.

    `spans` (in seconds) and `chances` are those of all the recording's snippets, in order.
    """
    said = [s.words or fitted_words(s, spans, chances.argmax(axis=1)) for s in segments]
    heard = [_heard(word, spans, chances) for word in chain(*said)]
    changes = [0.0, *(_change_cost(*pair) for pair in pairwise(chain(*said)))]
    for first, words in zip(accumulate(map(len, said), initial=0), said, strict=False):
        for place, (word, following) in enumerate(pairwise(words), first + 1):
            # A word with no length stays with a neighbour, so that no part lacks a length.
            has_lengths = word.start < word.end and following.start < words[-1].end
            if not (has_lengths and may_part(word.text, following.text)):
                changes[place] = np.inf
    path = iter(_likeliest(heard, changes))
    for segment, words in zip(segments, said, strict=True):
        speakers = list(islice(path, len(words)))
        places = [n for n in range(1, len(words)) if speakers[n] != speakers[n - 1]]
        yield from zip(
            split(segment, words, places), (speakers[n] for n in [0, *places]), strict=True
        )


def _likeliest(heard: Sequence[Samples], changes: Sequence[float]) -> list[int]:
    """The Viterbi algorithm. `changes` has the cost of a new speaker at each word."""
    if not heard:
        return []
    costs = np.zeros(len(heard[0]))  # of the best path that ends with each speaker
    steps = []
    for chances, change in zip(heard, changes, strict=True):
        best = costs.argmin()
        steps.append((best, costs > costs[best] + change))
        costs = np.minimum(costs, costs[best] + change) - np.log(chances + DOUBT)
    path = [int(costs.argmin())]
    for best, has_changed in steps[:0:-1]:
        path.append(int(best) if has_changed[path[-1]] else path[-1])
    return path[::-1]


def _change_cost(word: Word, following: Word) -> float:
    pause = max(0, following.start - word.end) / SAMPLE_RATE
    unended = AFTER_CLAUSE if ends_clause(word.text) else MID_CLAUSE
    return (AFTER_SENTENCE if ends_sentence(word.text) else unended) / (1 + pause / HALVING_PAUSE)


def _heard(word: Word, spans: Samples, chances: Samples) -> Samples:
    """The chance of each speaker, from the snippets that overlap the word or lie nearest to it."""
    if word.start == word.end:  # its time is only that of the word before
        return np.ones(chances.shape[1], np.float32)
    start, end = word.start / SAMPLE_RATE, word.end / SAMPLE_RATE
    place = bisect(spans[:, 0], start)
    near = slice(max(0, place - NEIGHBOURS), place + NEIGHBOURS)
    overlaps = np.minimum(spans[near, 1], end) - np.maximum(spans[near, 0], start)
    weights = np.logaddexp(0, (overlaps - min(0, overlaps.max())) / BLUR)
    return np.asarray(weights @ chances[near] / weights.sum())
