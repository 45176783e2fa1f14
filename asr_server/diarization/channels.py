"""Tell speakers apart by channel, as call recorders separate them, and merge their text again."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asr_server.audio.mix import SILENCE_LEVEL, ramped
from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, Samples, frame_levels, framed
from asr_server.transcript import Segment

_DOMINANCE = 3  # times as loud as every other channel: about 10 dB
_OWN_SHARE = 0.5  # of a channel's energy, at frequencies where it dominates


def _envelopes(block: Samples) -> Samples:
    """(channels, frames): the loudest level nearby, which an echo's delay does not upset."""
    return np.asarray(_nearby(np.stack([frame_levels(c) for c in block]), 4).max(axis=-1))


def _own_share(block: Samples) -> Samples:
    """(channels, frames): the share of a channel's energy that is in bins where it dominates."""
    spectra = np.abs(np.fft.rfft(np.stack([framed(c) for c in block]) * np.hanning(FRAME)))
    # Each bin's loudest value within a frame's time, so that a delay or an echo does not dominate.
    spread = _nearby(spectra, 1).max(axis=-1)
    runner_up = np.sort(spread, axis=0)[-2]
    energy = np.square(spectra)
    own = (energy * (spectra > _DOMINANCE * runner_up)).sum(axis=2)
    return np.asarray(_nearby(own, 4).sum(-1) / (_nearby(energy.sum(axis=2), 4).sum(-1) + 1e-20))


def _noise_floors(block: Samples) -> Samples:
    """Each channel's level in its quietest frames, digital silence apart."""
    levels = (level[level > SILENCE_LEVEL] for level in map(frame_levels, block))
    return np.array([np.percentile(level, 10) if len(level) else np.inf for level in levels])


def _nearby(values: NDArray[Any], reach: int) -> NDArray[Any]:
    """Adds a last axis, with the frames within `reach`. Frames are the second axis."""
    padding = [(reach, reach) if axis == 1 else (0, 0) for axis in range(values.ndim)]
    return sliding_window_view(np.pad(values, padding, mode="edge"), 2 * reach + 1, axis=1)


class ChannelSurvey:
    """Finds the channels that hold a speaker each: those that are at times much the loudest.

    A channel need only be louder at its own frequencies, as when one voice talks over another.
    Crosstalk and a stereo microphone put the same frequencies in every channel.
    """

    def __init__(self, channels: int) -> None:
        self._frames = np.zeros(channels)  # in which each channel dominates
        self._energy = np.zeros(channels)
        self._loudest = 0.0

    def add(self, block: Samples) -> None:
        levels = _envelopes(block)
        runner_up = np.sort(levels, axis=0)[-2]
        dominant = levels > _DOMINANCE * np.maximum(runner_up, 5 * SILENCE_LEVEL)
        # In a pause, each channel's own hum or hiss dominates at its own frequencies.
        self._loudest = max(self._loudest, float(levels.max()))
        least = np.maximum(_DOMINANCE * _noise_floors(block), self._loudest / 10)
        dominant |= (_own_share(block) > _OWN_SHARE) & (levels > least[:, None])
        self._frames += dominant.sum(axis=1)
        self._energy += (np.square(levels, dtype=np.float64) * dominant).sum(axis=1)

    def speakers(self) -> list[int]:
        """The speakers' channels; none unless there are at least two."""
        levels = self._levels()
        heard = (self._frames >= 0.3 * FRAMES_PER_SECOND) & (levels > levels.max() / 100)
        return np.flatnonzero(heard).tolist() if heard.sum() > 1 else []

    def separated(self, block: Samples) -> Samples:
        """The speakers' channels, each muted while it only carries another's crosstalk."""
        speakers = self.speakers()
        relative = _envelopes(block[speakers]) / self._levels()[speakers, None]
        leaking = (relative < 0.3) & (relative * _DOMINANCE < relative.max(axis=0))
        gains = [ramped(~mute)[: block.shape[1]] for mute in leaking]
        return np.asarray(block[speakers] * gains, dtype=np.float32)

    def _levels(self) -> Samples:
        return np.asarray(np.sqrt(self._energy / np.maximum(self._frames, 1)), dtype=np.float32)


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
