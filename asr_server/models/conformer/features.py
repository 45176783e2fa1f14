"""Each family's log-mel features, in NumPy."""

import numpy as np

from asr_server.audio import spectra
from asr_server.audio.spectra import FFT, HANN, HOP, PRE_EMPHASIS, WINDOW
from asr_server.audio.window import Samples
from asr_server.models.conformer.config import ROW, Config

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
    power = spectra.power(np.pad(samples, FFT // 2, "reflect"), HANN)[:frames]
    levels = np.log10(np.maximum(power @ spectra.htk_filters(bands), 1e-10))
    levels = np.maximum(levels, levels.max() - GRANITE_RANGE) / 4 + 1
    edged = np.pad(levels, [(1, 1), (0, 0)], "edge")
    return np.hstack([levels, (edged[2:] - edged[:-2]) / 2]).reshape(frames // 2, -1)


def _parakeet(samples: Samples, bands: int) -> Samples:
    emphasised = np.append(samples[:1], samples[1:] - PRE_EMPHASIS * samples[:-1])
    power = spectra.power(np.pad(emphasised, FFT // 2), np.hanning(WINDOW))[: len(samples) // HOP]
    levels = np.log(power @ spectra.slaney_filters(bands) + 2**-24)
    return np.asarray((levels - levels.mean(axis=0)) / (levels.std(axis=0, ddof=1) + 1e-5))
