"""Whether two transcribers differ in error rate by more than chance: a paired bootstrap."""

import numpy as np
from rapidfuzz.distance import Levenshtein

from asr_server.transcripts.scoring import metric_for, units
from benchmarks.corpus import Clip

BLOCK = 100  # words or characters. A long recording is resampled in blocks, and a clip as a whole
SAMPLES = 5000


def block_errors(clips: list[Clip], texts: list[str]) -> np.ndarray:
    """(blocks, 2): the errors in each block of the references, and its length."""
    rows = []
    for clip, text in zip(clips, texts, strict=True):
        metric = metric_for(clip.text)
        expected, given = (units(each, clip.language, metric) for each in (clip.text, text))
        lengths = [len(expected[at : at + BLOCK]) for at in range(0, len(expected) or 1, BLOCK)]
        errors = [0] * len(lengths)
        for edit in Levenshtein.editops(expected, given):
            errors[min(edit.src_pos // BLOCK, len(errors) - 1)] += 1
        rows += zip(errors, lengths, strict=True)
    return np.array(rows)


def difference(clips: list[Clip], ours: list[str], theirs: list[str]) -> tuple[float, float, float]:
    """Our error rate less theirs, in points, and the ends of its 95% interval."""
    (errors, lengths), (their_errors, _) = (block_errors(clips, t).T for t in (ours, theirs))
    excess = errors - their_errors
    drawn = np.random.default_rng(0).integers(len(excess), size=(SAMPLES, len(excess)))
    rates = 100 * excess[drawn].sum(1) / lengths[drawn].sum(1).clip(min=1)
    low, high = np.percentile(rates, [2.5, 97.5])
    return 100 * excess.sum() / max(1, lengths.sum()), low, high
