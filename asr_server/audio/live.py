"""Divide a live feed into turns of speech."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from asr_server.audio.decode import BLOCK
from asr_server.audio.mix import without_offset
from asr_server.audio.vad import SpeechDetector
from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, Samples, Window, framed
from asr_server.audio.windows import SHORTEST_SPEECH, WindowCutter
from asr_server.options import SpeechDetection

STEP = 2 * FRAME  # samples that the VAD takes at once, however the client cuts its audio
PAUSE_FRAMES = 4  # of quiet, after which a turn's text is decoded in case it is over


@dataclass(frozen=True)
class TurnRules:
    threshold: float
    padding_ms: int  # kept before the speech
    silence_ms: int  # that ends a turn
    # With this, a turn that sounds finished ends sooner. It scales the wait that is judged needed.
    patience: float | None = None
    shortest_silence_ms: int = 0

    @property
    def quiet(self) -> float:
        """The probability of speech below which a pause starts."""
        return 0.7 * self.threshold


class Boundary(NamedTuple):
    starts: bool  # or ends a turn
    sample: int  # counted from the first of the feed
    padding: int = 0  # samples from there to the speech


class TurnFinder:
    """Pass each of the `steps` to `take`, in order."""

    def __init__(self, rules: TurnRules | None) -> None:
        self.rules = rules  # with none, all audio is passed on, and the caller ends the turns
        self._detector = SpeechDetector()
        self._unjudged = np.zeros(0, np.float32)
        self._frames = self._taken = 0  # that have been judged, and passed on in a turn
        self._lead: Window | None = None  # what would open the next turn
        self._speaking = False
        self._run = 0  # frames in a row of speech between turns, or of silence within one

    @property
    def silence_seconds(self) -> float:
        """Of the pause that a turn is in."""
        return self._run / FRAMES_PER_SECOND if self._speaking else 0

    def steps(self, samples: Samples) -> list[Window]:
        """The whole steps that have come, with their probabilities of speech. This blocks."""
        audio = np.concatenate([self._unjudged, samples])
        *whole, self._unjudged = np.split(audio, range(STEP, len(audio) + 1, STEP))
        return list(map(self._judged, whole))

    def take(self, step: Window) -> Iterator[Boundary | Window]:
        if self.rules is None:
            yield self._lead + step if self._lead and not self._speaking else step
            self._lead = None
        elif self._speaking:
            yield from self._within_turn(step, self.rules)
        else:
            yield from self._between_turns(step, self.rules)

    def end_turn(self) -> Boundary:
        """End the turn in its pause. The end of that pause may be the next turn's padding too."""
        self._speaking, self._run = False, 0
        return Boundary(False, self._taken * FRAME)

    def flush(self) -> Iterator[Window]:
        """Whatever is held back, when the caller ends the turn. The next starts afresh."""
        if self._lead and not self._speaking:
            yield self._lead
        self._lead, self._speaking, self._run = None, False, 0
        if count := len(self._unjudged):
            rest = framed(self._unjudged)
            nothing = np.zeros(len(rest), np.float32)
            self._unjudged = np.zeros(count, np.float32)  # stays as silence, to keep the clock
            yield Window(rest.ravel(), self._frames + np.arange(len(rest)), nothing, nothing > 0)

    def _judged(self, samples: Samples) -> Window:
        found = self._detector.probabilities(without_offset(samples))
        positions = self._frames + np.arange(len(found))
        self._frames += len(found)
        return Window(samples, positions, found, found >= SpeechDetection.threshold)

    def _between_turns(self, step: Window, rules: TurnRules) -> Iterator[Boundary | Window]:
        for probability in step.probabilities:
            if self._run < SHORTEST_SPEECH:
                self._run = self._run + 1 if probability >= rules.threshold else 0
        lead = self._extend_lead(step, rules)
        if self._run >= SHORTEST_SPEECH:
            self._lead, self._speaking, self._run = None, True, 0
            padding = max(0, len(lead) - SHORTEST_SPEECH - 1)
            yield Boundary(True, int(lead.positions[0]) * FRAME, padding * FRAME)
            yield lead

    def _within_turn(self, step: Window, rules: TurnRules) -> Iterator[Boundary | Window]:
        for probability in step.probabilities:
            if probability >= rules.threshold:
                self._run = 0
            elif self._run or probability < rules.quiet:
                self._run += 1
        self._taken = int(step.positions[-1]) + 1
        # The turn's text is decoded early in its last pause. What follows may be a soft onset.
        if rules.patience and self._run > PAUSE_FRAMES + 1:
            self._extend_lead(step, rules)
        else:
            self._lead = None
        yield step
        if self._run >= max(1, _frames_in(rules.silence_ms)):
            yield self.end_turn()

    def _extend_lead(self, step: Window, rules: TurnRules) -> Window:
        kept = _frames_in(rules.padding_ms) + SHORTEST_SPEECH + 1
        self._lead = (self._lead + step if self._lead else step)[-kept:]
        return self._lead


def speech_windows(
    audio: Window, window_seconds: float, detection: SpeechDetection, detect_again: bool
) -> list[Window]:
    """The windows of live audio. With `detect_again`, they are those that a file would give.

    The VAD sets its gain from the block that it is given, and live blocks are very short.
    """
    cutter, detector = WindowCutter(window_seconds, detection), SpeechDetector()
    windows: list[Window] = []
    for start in range(0, len(audio), BLOCK // FRAME):
        block = audio[start : start + BLOCK // FRAME]
        samples = without_offset(block.samples)
        odds = detector.probabilities(samples) if detect_again else block.probabilities
        windows += cutter.feed(samples, odds)
    windows += cutter.finish()
    return [replace(w, positions=w.positions + audio.positions[0]) for w in windows]


def _frames_in(milliseconds: int) -> int:
    return round(milliseconds / 1000 * FRAMES_PER_SECOND)
