"""Each family's log-mel features, in NumPy."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asr_server.audio.window import Samples
from asr_server.models.conformer.config import ROW, Config
from asr_server.transcript import SAMPLE_RATE

FFT, WINDOW, HOP = 512, 400, 160
PRE_EMPHASIS = 0.97
GRANITE_RANGE = 8  # powers of ten below the loudest value, where the rest is cut off


def features(samples: Samples, config: Config) -> Samples:
    """(frames, values). A clip is at least two rows long."""
    samples = np.pad(samples, (0, max(0, 2 * ROW - len(samples))))
    bands = config.encoder["num_mel_bins"]
    found = _granite(samples, bands) if config.is_granite else _parakeet(samples, bands)
    return found.astype(np.float32)


def _granite(samples: Samples, bands: int) -> Samples:
    """Each 20 ms has two frames, each with its slope."""
    frames = 2 * -(-(len(samples) // HOP) // 2)
    samples = np.pad(samples, (0, max(0, (frames - 1) * HOP + 1 - len(samples))))
    power = _power(np.pad(samples, FFT // 2, "reflect"), np.hanning(WINDOW + 1)[:-1])[:frames]
    levels = np.log10(np.maximum(power @ _htk_filters(bands), 1e-10))
    levels = np.maximum(levels, levels.max() - GRANITE_RANGE) / 4 + 1
    edged = np.pad(levels, [(1, 1), (0, 0)], "edge")
    return np.hstack([levels, (edged[2:] - edged[:-2]) / 2]).reshape(frames // 2, -1)


def _parakeet(samples: Samples, bands: int) -> Samples:
    emphasised = np.append(samples[:1], samples[1:] - PRE_EMPHASIS * samples[:-1])
    power = _power(np.pad(emphasised, FFT // 2), np.hanning(WINDOW))[: len(samples) // HOP]
    levels = np.log(power @ _slaney_filters(bands) + 2**-24)
    return np.asarray((levels - levels.mean(axis=0)) / (levels.std(axis=0, ddof=1) + 1e-5))


def _power(padded: Samples, window: NDArray[np.floating]) -> Samples:
    centred = np.pad(window, (FFT - WINDOW) // 2).astype(np.float32)
    spectrum = np.fft.rfft(sliding_window_view(padded, FFT)[::HOP] * centred)
    return np.asarray(np.square(spectrum.real) + np.square(spectrum.imag))


@cache
def _htk_filters(bands: int) -> Samples:
    return _triangles(700 * (np.geomspace(1, 1 + SAMPLE_RATE / 2 / 700, bands + 2) - 1))


@cache
def _slaney_filters(bands: int) -> Samples:
    """The scale is linear up to 1 kHz, which is 15 mels, and each filter has the same area."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    return np.asarray(_triangles(edges) * 2 / (edges[2:] - edges[:-2]), np.float32)


def _triangles(edges: NDArray[np.floating]) -> Samples:
    """(frequencies, bands), for the bands' edges in hertz."""
    hertz = np.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)
    filters = [np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(len(edges) - 2)]
    return np.transpose(filters).astype(np.float32)
