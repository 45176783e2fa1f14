"""Cut a stream into windows at pauses. Every instant that is kept belongs to one window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from asr_server.audio.mix import SILENCE_LEVEL, levelled
from asr_server.audio.window import FRAMES_PER_SECOND, Samples, Window, frame_levels, runs
from asr_server.options import SpeechDetection

SHORTEST_SPEECH = 3  # frames: less is a click
SHORTEST_TAIL = 62  # frames (2 s) that a cut leaves for the next window
BREAK = 250  # frames (8 s) left out, after which a new window starts
BRIEF_RECORDING = 156  # frames (5 s): a voice command, with the wait before and after it
LOOK_AHEAD = 31  # frames that the VAD's probability may take to pass the threshold at an onset


class WindowCutter:
    def __init__(
        self, window_seconds: float, detection: SpeechDetection, by_turn: bool = False
    ) -> None:
        """`by_turn` ends a window at every long pause, in which someone else may speak."""
        self._break = 1 if by_turn else BREAK
        self._longest = int(window_seconds * FRAMES_PER_SECOND)
        self._detection = detection
        self._padding = round(detection.prefix_padding_ms / 1000 * FRAMES_PER_SECOND)
        self._silence = round(detection.silence_duration_ms / 1000 * FRAMES_PER_SECOND)
        self._frames = 0  # fed so far
        self._recent: Window | None = None  # frames still to be judged, after some that were
        self._judged = 0
        self._kept: Window | None = None  # the window being filled

    @property
    def next_start(self) -> int:
        """The earliest frame at which a window that is still to come can start."""
        if self._kept:
            return int(self._kept.positions[0])
        return self._frames - (len(self._recent) - self._judged if self._recent else 0)

    def feed(self, samples: Samples, probabilities: Samples) -> Iterator[Window]:
        """Take whole frames of mono audio (the last call may end in a part of one)."""
        positions = self._frames + np.arange(len(probabilities))
        self._frames += len(probabilities)
        new = Window(samples, positions, probabilities, np.zeros(len(positions), bool))
        self._recent = self._recent + new if self._recent else new
        if self._frames > BRIEF_RECORDING:
            yield from self._judge(undecided=2 * self._padding + self._silence + LOOK_AHEAD)

    def finish(self) -> Iterator[Window]:
        if self._recent and len(self._recent) == self._frames <= BRIEF_RECORDING:
            self._lower_threshold_if_silent(self._recent)
        yield from self._judge(undecided=0)
        yield from self._flush()

    def _lower_threshold_if_silent(self, whole: Window) -> None:
        """Listen harder to a brief recording with no speech found. The VAD can miss a lone word."""
        if not self._speech_in(whole).any():
            self._detection = replace(self._detection, threshold=self._detection.threshold / 2)

    def _judge(self, undecided: int) -> Iterator[Window]:
        """Keep or drop all but the newest frames, which cannot be judged without what follows."""
        if not self._recent or len(self._recent) - undecided <= self._judged:
            return
        recent = replace(self._recent, is_speech=self._speech_in(self._recent))
        end = len(recent) - undecided
        for start, stop in runs(self._to_keep(recent)[self._judged : end]):
            piece = recent[self._judged + start : self._judged + stop]
            yield from self._flush_if_long_before(int(piece.positions[0]))
            self._kept = self._kept + piece if self._kept else piece
            yield from self._cut(until=self._longest + SHORTEST_TAIL)
        yield from self._flush_if_long_before(int(recent.positions[end - 1]))
        self._judged = min(end, undecided)
        self._recent = recent[end - self._judged :]

    def _speech_in(self, recent: Window) -> NDArray[np.bool_]:
        """Stretches that are likely throughout, and pass the threshold somewhere."""
        threshold = self._detection.threshold
        speech = np.zeros(len(recent), bool)
        for start, end in runs(recent.probabilities > 0.5 * threshold):
            certain = recent.probabilities[start:end].max() >= threshold
            begun = recent.is_speech[start:end].any()
            speech[start:end] = begun or (certain and end - start >= SHORTEST_SPEECH)
        return speech

    def _to_keep(self, recent: Window) -> NDArray[np.bool_]:
        keep = np.zeros(len(recent), bool)
        for start, end in runs(heard(recent, self._detection)):
            keep[max(0, start - self._padding) : end + self._padding] = True
        for start, end in runs(~keep):
            keep[start:end] = end - start < self._silence
        return keep

    def _flush_if_long_before(self, position: int) -> Iterator[Window]:
        if self._kept and position - self._kept.positions[-1] > self._break:
            yield from self._flush()

    def _flush(self) -> Iterator[Window]:
        yield from self._cut(until=self._longest)
        if self._kept:
            yield from self._ready(self._kept)
        self._kept = None

    def _cut(self, until: int) -> Iterator[Window]:
        while self._kept and len(self._kept) > until:
            earliest = self._longest // 2
            latest = max(earliest + 1, min(self._longest, len(self._kept) - SHORTEST_TAIL))
            cut = self._kept.best_cut(earliest, latest, ideal=latest)
            yield from self._ready(self._kept[:cut])
            self._kept = self._kept[cut:]

    def _ready(self, window: Window) -> Iterator[Window]:
        if heard(window, self._detection).any():
            yield levelled(window)


def heard(window: Window, detection: SpeechDetection) -> NDArray[np.bool_]:
    """The frames that a model should hear."""
    return window.is_speech if detection.enabled else frame_levels(window.samples) >= SILENCE_LEVEL
