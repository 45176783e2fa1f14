"""Make recordings alike: one channel, no DC offset, one loudness."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asr_server.audio.window import FRAME, Samples, Window, frame_levels

# In a film the dialogue is in the centre. Channels that are not listed count in full.
_SURROUND_WEIGHTS = {"FL": 0.7, "FR": 0.7, "LFE": 0, "BL": 0.5, "BR": 0.5, "SL": 0.5, "SR": 0.5}
SPEECH_LEVEL = 0.1  # root mean square of the loud frames: -20 dBFS
SILENCE_LEVEL = 2e-5  # below the last bit of 16-bit audio
_SOFTEST = 0.3  # a voice is lifted to this share of the loudest one's level
_REACH = 12  # frames (0.4 s) to each side over which loudness is judged


def without_offset(block: Samples) -> Samples:
    centred: Samples = block - block.mean(axis=-1, keepdims=True)
    return centred


def downmix(block: Samples, channel_names: list[str]) -> Samples:
    """Mix (channels, samples) to (samples,). A channel in opposite phase is inverted first."""
    if len(block) == 1:
        return np.asarray(block[0])
    surround = "FC" in channel_names
    weights = np.array([_SURROUND_WEIGHTS.get(n, 1) if surround else 1 for n in channel_names])
    powers = np.einsum("ij,ij->i", block, block).astype(np.float64)
    loudest = int(powers.argmax())
    opposed = np.einsum("ij,j->i", block, block[loudest]) < -0.5 * np.sqrt(powers * powers[loudest])
    weights = np.where(opposed, -weights, weights) / weights.sum()
    return np.asarray(np.einsum("i,ij->j", weights.astype(np.float32), block))


def loud_level(samples: Samples) -> float:
    """The level of the loudest stretch, ignoring a click of a few frames."""
    levels = np.sort(frame_levels(samples))
    return float(levels[-1 - min(max(3, len(levels) // 20), len(levels) // 4)])


def ramped(gains: NDArray[Any]) -> Samples:
    """A gain for each sample from one for each frame, with no step that would click."""
    ends = gains.astype(np.float32)[:, None]
    starts = np.vstack([ends[:1], ends[:-1]])
    return np.ravel(starts + (ends - starts) * np.linspace(0, 1, FRAME, dtype=np.float32))


def at_speech_level(samples: Samples, level: float) -> Samples:
    """Scale audio whose loud parts are at `level`, and lift voices that are far softer.

    Both the detector and the models skip a soft voice beside a loud one. A stretch is lifted
    only where its loudness varies as speech does, so steady noise in a pause stays down.
    """
    levels = np.pad(frame_levels(samples), _REACH, mode="edge")
    nearby = sliding_window_view(levels, 2 * _REACH + 1)
    peak, floor = nearby.max(axis=1), np.maximum(nearby.min(axis=1), SILENCE_LEVEL)
    lift = np.where(peak > 12 * floor, _SOFTEST * level / np.maximum(peak, floor), 1).clip(1, 30)
    scaled = samples * np.float32(SPEECH_LEVEL / level)
    if lift.max() > 1:
        scaled *= ramped(lift)[: len(samples)]
    return scaled


def levelled(window: Window) -> Window:
    """The window at the standard loudness, so that a quiet copy gives the same words."""
    level = max(loud_level(window.samples), SILENCE_LEVEL)
    return replace(window, samples=at_speech_level(window.samples, level))
