"""Decode a live feed's raw bytes to 16 kHz."""

from typing import Literal

import av
import numpy as np

from asr_server.audio.resampling import samples_in
from asr_server.audio.window import Samples
from asr_server.transcript import SAMPLE_RATE

Codec = Literal["pcm_s16le", "pcm_f32le", "pcm_mulaw", "pcm_alaw"]
WIDTHS: dict[Codec, int] = {"pcm_s16le": 2, "pcm_f32le": 4, "pcm_mulaw": 1, "pcm_alaw": 1}  # bytes
LOWEST_RATE = 8000


class RawReader:
    """A reader of headerless audio. A chunk may end in the middle of a sample."""

    def __init__(self, codec: Codec, rate: int, channels: int = 1) -> None:
        self._width, self._channels = WIDTHS[codec] * channels, channels
        self.bytes_per_second = rate * self._width
        layout = "mono" if channels == 1 else f"{channels} channels"
        context = av.CodecContext.create(codec, "r")
        assert isinstance(context, av.AudioCodecContext)
        context.sample_rate, context.layout = rate, layout
        self._context = context
        self._resampler = av.AudioResampler("flt", layout, SAMPLE_RATE)
        self._odd = b""

    def decode(self, data: bytes) -> Samples:
        """(channels, samples)."""
        data = self._odd + data
        whole = len(data) - len(data) % self._width
        self._odd = data[whole:]
        frames = self._context.decode(av.Packet(data[:whole])) if whole else []
        pieces = [samples_in(out) for frame in frames for out in self._resampler.resample(frame)]
        return np.hstack([np.zeros((self._channels, 0), np.float32), *pieces])
