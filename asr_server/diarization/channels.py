"""Tell speakers apart by channel, as call recorders separate them, and merge their text again."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from asr_server.audio.vad import SpeechDetector
from asr_server.transcript import Segment

if TYPE_CHECKING:
    from asr_server.diarization.bleed import Separation

FEWEST_STEPS = 19  # 0.3 s of a sound of its own
SOFTEST = 1e-4  # of the loudest channel's power. A softer sound counts only if it is speech
SURELY_SPEECH = 0.8  # a frame's probability
MOST_DOUBT = 0.25  # of a channel's sound. Bleed at -6 dB stays under it, and a stereo pair does not


class ChannelSurvey:
    """Finds the channels that hold voices of their own.

    A stereo microphone hears each voice in both channels, much alike. Those are better mixed.
    """

    def __init__(self, channels: int) -> None:
        self._steps, self._doubtful, self._energy, self._spoken = np.zeros((4, channels))
        self._detectors = [SpeechDetector() for _ in range(channels)]

    def add(self, block: "Separation") -> None:
        is_own = block.power > 0
        self._steps += is_own.sum(axis=1)
        self._doubtful += block.is_doubtful.sum(axis=1)
        self._energy += block.power.sum(axis=1)
        for channel in np.flatnonzero(is_own.any(axis=1) & (self._spoken < FEWEST_STEPS)):
            chances = self._detectors[channel].probabilities(block.samples[channel])
            chances = chances.repeat(2)[: is_own.shape[1]]  # a frame is two steps
            self._spoken[channel] += (chances[is_own[channel]] > SURELY_SPEECH).sum()

    def speakers(self) -> list[int]:
        """The channels in use; none unless there are at least two."""
        in_use = self._in_use()
        return in_use if len(in_use) > 1 else []

    def spoken(self) -> list[int]:
        """The channels that surely hold speech. Others may have noise, music or a lone word."""
        return [channel for channel in self._in_use() if self._spoken[channel] >= FEWEST_STEPS]

    def _in_use(self) -> list[int]:
        power = self._energy / np.maximum(self._steps, 1)
        heard = (self._steps >= FEWEST_STEPS) & (power > SOFTEST * power.max())
        heard |= self._spoken >= FEWEST_STEPS
        is_stereo = (self._doubtful > MOST_DOUBT * self._steps)[heard].any()
        return [] if is_stereo else np.flatnonzero(heard).tolist()


class ChannelMerger:
    """Puts the segments of all channels in time order."""

    def __init__(self) -> None:
        self._held: list[Segment] = []

    def add(self, segments: Iterable[Segment]) -> None:
        self._held += segments
        self._held.sort(key=lambda segment: segment.start)

    def take(self, until: float) -> list[Segment]:
        """The segments that start by that sample. Another channel may yet precede later ones."""
        ready = [segment for segment in self._held if segment.start <= until]
        del self._held[: len(ready)]
        return ready
