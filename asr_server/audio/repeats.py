"""Find where a word is said several times in a row, from the sound alone.

A model loses count of such words. Each round of a repetition resembles the next, wherever in the
word the rounds are taken to start, so whole rounds can be counted and cut out with no model.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asr_server.audio.window import Samples
from asr_server.transcript import SAMPLE_RATE

HOP, SPAN = 320, 512  # samples: a frame each 20 ms
BANDS, CEPSTRA = 24, 12  # up to 3.8 kHz, so that a telephone line changes little
SHORTEST_ROUND, LONGEST_ROUND = 9, 40  # frames
QUIET_DB = 30  # below the loud frames. Pauses are left out, since they differ from round to round
# Distances between rounds, as a share of the mean distance between the frames of a round.
SEED_DISTANCE, ROUND_DISTANCE = 0.5, 0.5
# Two rounds also resemble the next two, so a shorter seed wins even if it is this much worse.
SHORTER_MARGIN = 0.15
SQUEEZE, STRETCH = 0.65, 1.9  # of a round's length: the last word before a pause is drawn out


def repetitions(samples: Samples) -> list[list[int]]:
    """For each repetition, in order: the sample at which each round starts, and then its end."""
    if len(samples) < SPAN + 2 * SHORTEST_ROUND * HOP:
        return []
    features, positions = _cepstra(samples)
    squares = np.square(features).sum(axis=1)
    distances = np.sqrt(np.abs(squares[:, None] + squares - 2 * features @ features.T))
    found, free = [], [(0, len(features))]
    while free:
        start, end = free.pop()
        if borders := _best_repetition(distances[start:end, start:end]):
            found.append([int(positions[start + border]) for border in borders])
            free += [(start, start + borders[0]), (start + borders[-1], end)]
    return sorted(found)


def _cepstra(samples: Samples) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """(frames, CEPSTRA) with no pauses, and the sample of each frame and of the end."""
    power = np.abs(np.fft.rfft(sliding_window_view(samples, SPAN)[::HOP] * np.hanning(SPAN))) ** 2
    edges = 700 * (np.geomspace(1 + 100 / 700, 1 + 3800 / 700, BANDS + 2) - 1)  # the mel scale
    hertz = np.fft.rfftfreq(SPAN, 1 / SAMPLE_RATE)
    filters = [np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(BANDS)]
    bands, level = power @ np.transpose(filters), power.sum(axis=1)
    floor = np.percentile(level, 90) * 10 ** (-QUIET_DB / 10) + 1e-12
    [kept] = np.nonzero(level > floor)
    cosines = np.cos(np.pi * np.outer(np.arange(BANDS) + 0.5, np.arange(CEPSTRA)) / BANDS)
    cosines[:, 0] /= 2  # loudness differs with stress
    features = np.log(bands[kept] + floor / BANDS) @ cosines
    return features, np.append(kept, kept[-1:] + 1) * HOP + (SPAN - HOP) // 2


def _best_repetition(distances: NDArray[np.float64]) -> list[int]:
    """The borders of the rounds, in frames. Empty if nothing repeats."""
    sums = np.pad(distances.cumsum(axis=0).cumsum(axis=1), [(1, 0), (1, 0)])
    seeds = [
        _seed(distances, sums, length)
        for length in range(SHORTEST_ROUND, min(LONGEST_ROUND, len(distances) // 2) + 1)
    ]
    if not seeds or min(seeds)[0] > SEED_DISTANCE:
        return []
    best, _, longest = min(seeds)
    worst = max(best + SHORTER_MARGIN, SEED_DISTANCE)
    shorter = [seed for seed in seeds if seed[2] < 0.7 * longest and seed[0] < worst]
    _, start, length = min(shorter or seeds)
    size = len(distances)
    earlier = _later_rounds(distances[::-1, ::-1], size - start - length, size - start)
    later = _later_rounds(distances, start, start + length)
    borders = [*(size - border for border in earlier[::-1]), start, start + length, *later]
    return borders if len(borders) > 2 else []


def _seed(
    distances: NDArray[np.float64], sums: NDArray[np.float64], length: int
) -> tuple[float, int, int]:
    """The round of that length which is most like the next: its distance, start and length.

    `sums` is the summed-area table of `distances`.
    """
    to_next = sliding_window_view(np.diagonal(distances, length), length).mean(axis=1)
    starts = np.arange(len(to_next))
    ends = starts + length
    spreads = (sums[ends, ends] - 2 * sums[starts, ends] + sums[starts, starts]) / length**2
    shares = to_next / (spreads + 1e-9)
    return float(shares.min()), int(shares.argmin()), length


def _later_rounds(distances: NDArray[np.float64], start: int, end: int) -> list[int]:
    """The end of each round that follows and resembles this one, by dynamic time warping."""
    length, spread = end - start, distances[start:end, start:end].mean()
    ends = [end]
    while True:
        costs = _warped(distances[start:end, ends[-1] : ends[-1] + round(STRETCH * length)])
        costs[: round(SQUEEZE * length) - 1] = np.inf
        if not len(costs) or costs.min() > ROUND_DISTANCE * spread:
            return ends[1:]
        ends.append(ends[-1] + int(costs.argmin()) + 1)


def _warped(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each column, the mean distance on the best path that ends there in the last row.

    From one column to the next, a path stays in its row or moves on by one or two.
    """
    totals, means = np.full(len(distances) + 2, np.inf), []
    totals[1] = 0
    for count, column in enumerate(distances.T, 1):
        totals[2:] = column + np.minimum.reduce([totals[2:], totals[1:-1], totals[:-2]])
        totals[1] = np.inf
        means.append(totals[-1] / count)
    return np.array(means)
