"""A piece of a recording that a model takes at once, and where each part of it came from."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from asr_server.transcript import SAMPLE_RATE, Span

Samples: TypeAlias = NDArray[np.float32]

FRAME = 512  # samples in one step of the speech detector: 32 ms
FRAMES_PER_SECOND = SAMPLE_RATE / FRAME
SHORTEST_PAUSE = SAMPLE_RATE // 5  # a shorter silence may be inside a word, before a "p" or a "t"


@dataclass(frozen=True, eq=False)
class Window:
    """Audio with long pauses left out. The three other arrays have one entry a frame."""

    samples: Samples  # the last frame of a recording may be short
    positions: NDArray[np.int64]  # the frame's number in the recording
    probabilities: Samples  # of speech, by the detector
    is_speech: NDArray[np.bool_]
    channel: int | None = None  # where channels are transcribed apart

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, frames: slice) -> "Window":
        start, stop, _ = frames.indices(len(self))
        return Window(
            self.samples[start * FRAME : stop * FRAME],
            self.positions[frames],
            self.probabilities[frames],
            self.is_speech[frames],
            self.channel,
        )

    def __add__(self, later: "Window") -> "Window":
        return Window(
            np.concatenate([self.samples, later.samples]),
            np.concatenate([self.positions, later.positions]),
            np.concatenate([self.probabilities, later.probabilities]),
            np.concatenate([self.is_speech, later.is_speech]),
            self.channel,
        )

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def speech_seconds(self) -> float:
        return int(self.is_speech.sum()) / FRAMES_PER_SECOND

    @property
    def speech_confidence(self) -> float:
        """The detector's mean probability over what it took for speech, or else over all."""
        heard = self.probabilities[self.is_speech] if self.is_speech.any() else self.probabilities
        return float(heard.mean())

    def in_recording(self, start: int, end: int) -> Span:
        """The recording's times for a stretch of `samples`, which must not be empty."""
        first, last = (
            int(self.positions[sample // FRAME]) * FRAME + sample % FRAME
            for sample in (max(0, min(int(at), len(self.samples) - 1)) for at in (start, end - 1))
        )
        return Span(first, last + 1)

    def speech(self) -> list[Span]:
        """The stretches of `samples` that hold speech; all of it where none was detected."""
        found = runs(self.is_speech) or [(0, len(self))]
        return [Span(start * FRAME, min(end * FRAME, len(self.samples))) for start, end in found]

    def sounds(self) -> list[Span]:
        """The stretches of `samples` between pauses, with edges finer than the detector's.

        The detector stays on after a word has ended, and misses the start of a soft one.
        """
        step = FRAME // 4
        levels = np.sqrt(np.square(framed(self.samples).reshape(-1, step)).mean(axis=1))
        quiet, loud = np.percentile(levels, [10, 90])
        audible = levels > np.clip(3 * quiet, 0.02 * loud, 0.15 * loud)
        near_speech = (_smooth(self.is_speech.astype(np.float32), 5) > 0) | ~self.is_speech.any()
        sounding = audible & np.repeat(near_speech, 4)
        for start, end in runs(~sounding):
            inside = start > 0 and end < len(sounding)
            sounding[start:end] = inside and (end - start) * step < SHORTEST_PAUSE
        sounding[(np.flatnonzero(np.diff(self.positions) > 1) + 1) * 4] = False  # pauses left out
        found = [Span(a * step, min(b * step, len(self.samples))) for a, b in runs(sounding)]
        return found or self.speech()

    def extent(self) -> Span:
        """The recording's times from the first speech to the last."""
        speech = self.speech()
        return self.in_recording(speech[0].start, speech[-1].end)

    def best_cut(self, earliest: int, latest: int, ideal: int) -> int:
        """The frame in that range where a cut is least likely to fall inside a word.

        A heuristic: a long pause beats a short one, and in unbroken speech the quietest
        moment wins. Between equals, the one nearest to `ideal` wins.
        """
        level = frame_levels(self.samples)
        loudness = level / (np.percentile(level, 90) + 1e-9)
        cost = (
            _smooth(self.probabilities, 5)
            + _smooth(self.probabilities, 21)
            + 0.5 * _smooth(loudness, 3)
        )[earliest:latest]
        distance = np.abs(np.arange(earliest, latest) - ideal) / (latest - earliest)
        return earliest + int(np.argmin(cost + 0.3 * distance))

    def halves(self) -> tuple["Window", "Window"]:
        cut = self.best_cut(len(self) * 3 // 10, len(self) * 7 // 10, ideal=len(self) // 2)
        return self[:cut], self[cut:]


def framed(samples: Samples) -> Samples:
    """The samples as (frames, FRAME), the last frame padded with zeros."""
    missing = -len(samples) % FRAME
    return (np.pad(samples, (0, missing)) if missing else samples).reshape(-1, FRAME)


def frame_levels(samples: Samples) -> Samples:
    """The root mean square of each frame."""
    frames = framed(samples)
    levels: Samples = np.sqrt(np.einsum("ij,ij->i", frames, frames) / FRAME)
    return levels


def runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _smooth(values: Samples, width: int) -> NDArray[np.float64]:
    padded = np.pad(values, width // 2, mode="edge")
    return np.convolve(padded, np.full(width, 1 / width), mode="valid")
