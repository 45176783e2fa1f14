"""Share out text that has no word times among the turns that were heard, by its length.

A heuristic: words take time by their width, and a turn tends to end where a sentence does.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from asr_server.audio.window import Samples
from asr_server.text.words import columns, ends_clause, ends_sentence
from asr_server.transcript import SAMPLE_RATE, Segment, Word
from asr_server.transcripts.segments import words_of

VARIANCE = 0.5  # of a turn's length about what its words need, in seconds squared a second
AFTER_CLAUSE, MID_CLAUSE = 2.0, 4.0  # the costs of ending a turn there


def fitted_words(segment: Segment, spans: Samples, speakers: Sequence[int]) -> Sequence[Word]:
    """The segment's words, each with an estimated time inside one turn.

    `spans`, in seconds, and `speakers` are those of the recording's snippets.
    """
    words = words_of(segment)
    within = spans.clip(segment.start / SAMPLE_RATE, segment.end / SAMPLE_RATE)
    inside = np.flatnonzero(within[:, 1] > within[:, 0])
    turns = [within[list(run)] for _, run in groupby(inside, lambda number: speakers[number])]
    if not turns:
        return words
    lengths = [float(np.diff(turn).sum()) for turn in turns]
    fitted: list[Word] = []
    for turn, end in zip(turns, _ends(words, lengths), strict=True):
        own = words[len(fitted) : end]
        times = np.linspace(turn.min(), turn.max(), len(own) + 1) * SAMPLE_RATE
        times = times.clip(fitted[-1].end if fitted else 0).astype(int).tolist()
        fitted += (
            replace(w, start=a, end=b) for w, a, b in zip(own, times, times[1:], strict=False)
        )
    return fitted


def _ends(words: Sequence[Word], lengths: list[float]) -> list[int]:
    """The number of words said by the end of each turn. A turn may have none."""
    written = np.cumsum([0, *(columns(word.text) for word in words)])
    # [end, start]: the seconds that the words between two places need
    needed = np.subtract.outer(written, written) * sum(lengths) / max(1, written[-1])
    breaks = [0, *map(_break_cost, words[:-1]), 0]
    costs, starts = np.array([0, *[np.inf] * len(words)]), []
    for length in lengths:
        misfit = (needed - length) ** 2 / (VARIANCE * (needed.clip(0) + length + 0.5))
        paths = np.where(needed >= 0, costs + misfit, np.inf)
        starts.append(paths.argmin(axis=1))
        costs = paths.min(axis=1) + breaks
    ends = [len(words)]
    for start in starts[:0:-1]:
        ends.append(int(start[ends[-1]]))
    return ends[::-1]


def _break_cost(word: Word) -> float:
    if ends_sentence(word.text):
        return 0
    return AFTER_CLAUSE if ends_clause(word.text) else MID_CLAUSE
