"""Decode a live feed's raw bytes to 16 kHz frames, and divide them into turns of speech."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import av
import numpy as np

from asr_server.audio.decode import BLOCK
from asr_server.audio.mix import without_offset
from asr_server.audio.vad import SpeechDetector
from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, Samples, Window, framed
from asr_server.audio.windows import SHORTEST_SPEECH, WindowCutter
from asr_server.options import SpeechDetection
from asr_server.transcript import SAMPLE_RATE

Codec = Literal["pcm_s16le", "pcm_mulaw", "pcm_alaw"]
STEP = 2 * FRAME  # samples that the VAD takes at once, however the client cuts its audio


class RawReader:
    """A reader of headerless mono audio. A chunk may end in the middle of a sample."""

    def __init__(self, codec: Codec, rate: int) -> None:
        self._width = 2 if codec == "pcm_s16le" else 1
        self.bytes_per_second = rate * self._width
        context = av.CodecContext.create(codec, "r")
        assert isinstance(context, av.AudioCodecContext)
        context.sample_rate, context.layout = rate, "mono"
        self._context = context
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        self._odd = b""

    def decode(self, data: bytes) -> Samples:
        data = self._odd + data
        whole = len(data) - len(data) % self._width
        self._odd = data[whole:]
        frames = self._context.decode(av.Packet(data[:whole])) if whole else []
        pieces = [out.to_ndarray()[0] for f in frames for out in self._resampler.resample(f)]
        return np.concatenate([np.zeros(0), *pieces], dtype=np.float32)


@dataclass(frozen=True)
class TurnRules:
    threshold: float
    padding_ms: int  # kept before the speech
    silence_ms: int  # that ends a turn


class Boundary(NamedTuple):
    starts: bool  # or ends a turn
    sample: int  # counted from the first of the feed


class TurnFinder:
    def __init__(self, rules: TurnRules | None) -> None:
        self.rules = rules  # with none, all audio is passed on, and the caller ends the turns
        self._detector = SpeechDetector()
        self._unjudged = np.zeros(0, np.float32)
        self._frames = 0
        self._lead: Window | None = None  # between turns: what would open the next
        self._speaking = False
        self._run = 0  # frames in a row of speech between turns, or of silence within one

    def feed(self, samples: Samples) -> Iterator[Boundary | Window]:
        self._unjudged = np.concatenate([self._unjudged, samples])
        while len(self._unjudged) >= STEP:
            audio = self._next_step()
            if self.rules is None:
                yield self._lead + audio if self._lead else audio
                self._lead = None
            elif self._speaking:
                yield from self._within_turn(audio, self.rules)
            else:
                yield from self._between_turns(audio, self.rules)

    def flush(self) -> Iterator[Window]:
        """Whatever is held back, when the caller ends the turn. The next starts afresh."""
        lead, self._lead, self._speaking, self._run = self._lead, None, False, 0
        if lead:
            yield lead
        if count := len(self._unjudged):
            rest = framed(self._unjudged)
            nothing = np.zeros(len(rest), np.float32)
            self._unjudged = np.zeros(count, np.float32)  # stays as silence, to keep the clock
            yield Window(rest.ravel(), self._frames + np.arange(len(rest)), nothing, nothing > 0)

    def _next_step(self) -> Window:
        samples, self._unjudged = np.split(self._unjudged, [STEP])
        found = self._detector.probabilities(without_offset(samples))
        positions = self._frames + np.arange(len(found))
        self._frames += len(found)
        return Window(samples, positions, found, found >= SpeechDetection.threshold)

    def _between_turns(self, audio: Window, rules: TurnRules) -> Iterator[Boundary | Window]:
        for probability in audio.probabilities:
            if self._run < SHORTEST_SPEECH:
                self._run = self._run + 1 if probability >= rules.threshold else 0
        kept = _frames_in(rules.padding_ms) + SHORTEST_SPEECH + 1
        self._lead = lead = (self._lead + audio if self._lead else audio)[-kept:]
        if self._run >= SHORTEST_SPEECH:
            self._lead, self._speaking, self._run = None, True, 0
            yield Boundary(True, int(lead.positions[0]) * FRAME)
            yield lead

    def _within_turn(self, audio: Window, rules: TurnRules) -> Iterator[Boundary | Window]:
        for probability in audio.probabilities:
            if probability >= rules.threshold:
                self._run = 0
            elif self._run or probability < 0.7 * rules.threshold:
                self._run += 1
        yield audio
        if self._run >= max(1, _frames_in(rules.silence_ms)):
            self._speaking, self._run = False, 0
            yield Boundary(False, self._frames * FRAME)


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
