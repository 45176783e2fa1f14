"""Short-time spectra and mel filters, in NumPy, for the models that run with no torch."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from asr_server.audio.window import Samples
from asr_server.transcript import SAMPLE_RATE

WINDOW, HOP = 400, 160  # 25 ms and 10 ms
FFT = 512
PRE_EMPHASIS = 0.97
HANN = np.hanning(WINDOW + 1)[:-1]  # the periodic kind, as in torch


def power(padded: Samples, window: NDArray[np.floating], size: int = FFT) -> Samples:
    """(frames, frequencies). The window lies in the middle of each `size` samples."""
    centred = np.pad(window, (size - WINDOW) // 2).astype(np.float32)
    return _squared(sliding_window_view(padded, size)[::HOP] * centred, size)


def kaldi_levels(samples: Samples, bands: int) -> Samples:
    """(frames, bands): Kaldi's log filterbank with its default options, and no dither."""
    frames = sliding_window_view(samples, WINDOW)[::HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    povey = (np.hanning(WINDOW) ** 0.85).astype(np.float32)
    energies = _squared(frames * povey, FFT) @ _kaldi_filters(bands)
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)))


@cache
def htk_filters(bands: int) -> Samples:
    edges = 700 * (np.geomspace(1, 1 + SAMPLE_RATE / 2 / 700, bands + 2) - 1)
    return _triangles(_hertz(FFT), edges)


@cache
def slaney_filters(bands: int, size: int = FFT) -> Samples:
    """The scale is linear up to 1 kHz, which is 15 mels, and each filter has the same area."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    return np.asarray(_triangles(_hertz(size), edges) * 2 / (edges[2:] - edges[:-2]), np.float32)


@cache
def _kaldi_filters(bands: int) -> Samples:
    """They start at 20 Hz, and their sides are straight on the mel scale."""
    mels = np.log1p(_hertz(FFT) / 700)
    return _triangles(mels, np.linspace(np.log1p(20 / 700), mels[-1], bands + 2))


def _squared(frames: Samples, size: int) -> Samples:
    spectrum = np.fft.rfft(frames, size)
    return np.asarray(np.square(spectrum.real) + np.square(spectrum.imag))


def _hertz(size: int) -> NDArray[np.floating]:
    return np.fft.rfftfreq(size, 1 / SAMPLE_RATE)


def _triangles(places: NDArray[np.floating], edges: NDArray[np.floating]) -> Samples:
    """(frequencies, bands). The frequencies' places and the bands' edges are on one scale."""
    filters = [np.interp(places, edges[n : n + 3], [0, 1, 0]) for n in range(len(edges) - 2)]
    return np.transpose(filters).astype(np.float32)
