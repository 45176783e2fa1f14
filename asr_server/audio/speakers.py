"""Tell speakers apart by channel, as call recorders separate them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asr_server.audio.mix import SILENCE_LEVEL, ramped
from asr_server.window import FRAMES_PER_SECOND, Samples, frame_levels

_DOMINANCE = 3  # times as loud as every other channel: about 10 dB


def _envelopes(block: Samples) -> Samples:
    """(channels, frames): the loudest level nearby, which an echo's delay does not upset."""
    levels = np.pad([frame_levels(channel) for channel in block], [(0, 0), (4, 4)], mode="edge")
    return np.asarray(sliding_window_view(levels, 9, axis=1).max(axis=2))


class ChannelSurvey:
    """A channel is a speaker's own if at times it is much louder than all the others."""

    def __init__(self, channels: int) -> None:
        self._frames = np.zeros(channels)  # in which each channel dominates
        self._energy = np.zeros(channels)

    def add(self, block: Samples) -> None:
        levels = _envelopes(block)
        runner_up = np.sort(levels, axis=0)[-2]
        dominant = levels > _DOMINANCE * np.maximum(runner_up, 5 * SILENCE_LEVEL)
        self._frames += dominant.sum(axis=1)
        self._energy += (np.square(levels, dtype=np.float64) * dominant).sum(axis=1)

    def speakers(self) -> list[int]:
        """Their channels; none unless there are at least two."""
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
