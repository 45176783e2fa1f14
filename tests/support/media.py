"""Write samples in the formats that people bring."""

import io
from fractions import Fraction
from functools import cache

import av
import numpy as np
import soundfile

from asr_server.audio.recording import Recording
from asr_server.options import Options
from tests.support.speech import RATE, resample


class _Pipe:
    """Cannot seek, so a muxer cannot go back to fill in lengths."""

    def __init__(self, buffer):
        self.write = buffer.write


def wav(samples, rate=RATE, subtype="PCM_16"):
    """`samples` is (samples,) or (channels, samples)."""
    buffer = io.BytesIO()
    soundfile.write(buffer, np.asarray(samples).T, rate, subtype, format="WAV")
    return buffer.getvalue()


def encode(
    *tracks, format, codec, rate=RATE, layout="mono", options=None, piped=False, video=None,
    default_track=None, starts_at=0.0, gap=None, tags=(),
):  # fmt: skip
    """`gap` is (at, seconds): there the timestamps jump ahead."""
    buffer = io.BytesIO()
    with av.open(_Pipe(buffer) if piped else buffer, "w", format=format, options=options) as out:
        streams = [out.add_stream(codec, rate=rate, layout=layout) for _ in tracks]
        for number, stream in enumerate(streams):
            stream.bit_rate = min(4 * rate, 128_000)
            stream.metadata.update(tags[number] if tags else {})
            if number == default_track:
                stream.disposition = av.stream.Disposition.default.value
        if video:
            picture = out.add_stream(video, rate=25, width=64, height=64, pix_fmt="yuv420p")
            frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), "rgb24")
            out.mux(picture.encode(frame) + picture.encode(None))
        for stream, samples in zip(streams, tracks, strict=True):
            planes = np.stack([resample(row, RATE, rate) for row in np.atleast_2d(samples)])
            frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in stream.encode(frame) + stream.encode(None):
                late = gap[1] if gap and packet.pts * packet.time_base >= gap[0] else 0
                if starts_at or late:
                    packet.pts = packet.dts = packet.pts + int(
                        (starts_at + late) / packet.time_base
                    )
                out.mux(packet)
    return buffer.getvalue()


@cache
def tiny_packets(count=200_000):
    """Matroska with one sample in each packet."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="matroska") as out:
        stream = out.add_stream("pcm_s16le", rate=48_000, layout="mono")
        for number in range(count):
            packet = av.Packet(b"\1\0")
            packet.stream, packet.time_base = stream, Fraction(1, 48_000)
            packet.pts = packet.dts = number
            out.mux(packet)
    return buffer.getvalue()


def parse_subtitles(text):
    """(start, end, text as shown) for each cue, by FFmpeg's own demuxers and decoders."""
    found = []
    with av.open(io.BytesIO(text.encode())) as file:
        for packet in file.demux():
            for shown in packet.decode() if packet.size else []:
                start, end = (
                    float(t * packet.time_base) for t in (packet.pts, packet.pts + packet.duration)
                )
                found.append((start, end, shown.dialogue.decode().replace("\r", "")))
    return found


def read(data, window_seconds=30, **options):
    """The finished recording, and its windows."""
    recording = Recording(io.BytesIO(data), Options(**options), window_seconds)
    return recording, [window for found in iter(recording.read, None) for window in found]
