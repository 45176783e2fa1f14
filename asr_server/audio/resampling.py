"""Bring decoded frames of one kind to 16 kHz."""

import av
import numpy as np
from av.audio.frame import AudioFrame

from asr_server.audio.window import Samples
from asr_server.transcript import SAMPLE_RATE

GATHERED_SECONDS = 0.5  # a call costs more than resampling one frame of an MP3 does
LOUDEST = 16  # times full scale


class Resampler:
    """Its calls raise av.FFmpegError or ValueError for frames that cannot be converted."""

    def __init__(self, first: AudioFrame) -> None:
        # Interleaved, because PyAV cannot address more than eight planes.
        self._filter = av.AudioResampler("flt", first.layout, SAMPLE_RATE)
        self._gathered, self._least = av.AudioFifo(), GATHERED_SECONDS * first.sample_rate

    def feed(self, frame: AudioFrame) -> list[Samples]:
        """Pieces of (channels, samples), once enough frames have come."""
        frame.pts = None
        self._gathered.write(frame)
        return self._drained() if self._gathered.samples >= self._least else []

    def finish(self) -> list[Samples]:
        rest = self._drained() if self._gathered.samples else []
        return [*rest, *map(samples_in, self._filter.resample(None))]

    def _drained(self) -> list[Samples]:
        frame = self._gathered.read()
        assert frame
        frame.pts = None
        return list(map(samples_in, self._filter.resample(frame)))


def samples_in(frame: AudioFrame) -> Samples:
    """(channels, samples), all finite, from a frame of interleaved floats."""
    flat: Samples = np.asarray(frame.to_ndarray(), np.float32)
    if not -LOUDEST < flat.min(initial=0) <= flat.max(initial=0) < LOUDEST:  # also true of NaN
        flat = np.nan_to_num(flat, posinf=0, neginf=0)
        # Some files hold integers' values throughout. A lone spike would drown the speech near it.
        limit = min(max(100 * float(np.percentile(np.abs(flat), 95)), LOUDEST), 1e10)
        flat = flat.clip(-limit, limit)
    # Sums along a channel are several times as fast where its samples lie together.
    return np.ascontiguousarray(flat.reshape(-1, frame.layout.nb_channels).T)
