"""Decode any recording as a stream of 16 kHz blocks, on its container's timeline.

PyAV brings FFmpeg's libraries with it, so no program has to be installed or supervised.
"""

import threading
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np
from av.audio.frame import AudioFrame

from asr_server.audio.container import Container
from asr_server.errors import TooLarge, UnreadableAudio
from asr_server.transcript import SAMPLE_RATE, AudioLimits
from asr_server.window import FRAME, Samples

BLOCK = 128 * FRAME  # about 4 s
SMALLEST_GAP_SECONDS = 0.1  # less is jitter in the timestamps
LONGEST_LEAD_IN_SECONDS = 60  # a file that starts later was cut from a longer stream
LONGEST_GAP_SECONDS = 3600  # a longer jump is a damaged timestamp
LONGEST_BROADCAST_GAP_SECONDS = 10  # in formats whose clock may be reset; FFmpeg's own bound
LOWEST_RATE = 2000  # Hz; less holds no speech, and would swell without bound when resampled
_STARTS_AT_ZERO = {"matroska", "mov"}  # players count from 0, not from the first packet
_MOST_FAILED_READS = 100  # in a row


class Decoder:
    """One pass over one audio track. `warnings` is complete once `blocks` has ended."""

    def __init__(
        self, file: BinaryIO, track: int | None, stop: threading.Event, limits: AudioLimits
    ) -> None:
        self._container = Container(file, track)
        self._stop = stop
        self._limits = limits
        self._bad_packets = 0
        self._decoded_seconds = 0.0
        self._gap_seconds = 0.0
        self.channel_names: list[str] = []
        self.samples = 0  # given out so far
        self.warnings: list[str] = []
        if track is None and self._container.tracks > 1:
            self.warnings.append(
                f"The file has {self._container.tracks} audio tracks, and track "
                f"{self._container.track} was used. Choose another with audio_track, from 0."
            )

    def close(self) -> None:
        self._container.av.close()

    def blocks(self) -> Iterator[Samples]:
        """(channels, BLOCK), the last one shorter: the same whatever the codec's frame size."""
        self._check_length(self._container.known_seconds or 0)
        held: list[Samples] = []
        count = 0
        for piece in self._pieces():
            held.append(piece)
            count += piece.shape[1]
            if count >= BLOCK:
                *whole, rest = np.split(np.hstack(held), range(BLOCK, count + 1, BLOCK), axis=1)
                yield from map(self._counted, whole)
                held, count = [rest], rest.shape[1]
            if self._stop.is_set():
                return
        if count:
            yield self._counted(np.hstack(held))
        self._report_damage()

    def _counted(self, block: Samples) -> Samples:
        self.samples += block.shape[1]
        self._check_length(self.samples / SAMPLE_RATE)
        return block

    def _check_length(self, seconds: float) -> None:
        if seconds > self._limits.seconds:
            raise TooLarge(
                f"The recording is over {self._limits.seconds:g} s long. Split it, or raise "
                "max_audio_seconds.",
                "file",
            )

    def _check_kind(self, frame: AudioFrame) -> None:
        channels, rate = frame.layout.nb_channels, frame.sample_rate
        if channels > self._limits.channels:
            raise TooLarge(
                f"The recording has {channels} channels. Mix them down to {self._limits.channels}, "
                "or raise max_channels.",
                "file",
            )
        if rate > self._limits.sample_rate:
            raise TooLarge(
                f"The recording's sample rate is {rate} Hz. Resample it to 16000, or raise "
                f"max_sample_rate from {self._limits.sample_rate}.",
                "file",
            )
        if rate < LOWEST_RATE:
            raise UnreadableAudio(
                f"The file gives its sample rate as {rate} Hz, which cannot hold speech. Its "
                "header is probably damaged: export it again."
            )

    def _pieces(self) -> Iterator[Samples]:
        resampler, source = None, None
        clock = self._origin()  # when the next frame is due, in the container's seconds
        for frame in self._frames():
            if not self.channel_names:
                self.channel_names = [channel.name for channel in frame.layout.channels]
            gap, clock = self._gap_before(frame, clock)
            kind = (frame.format.name, frame.layout.name, frame.sample_rate)
            if resampler is None or gap or kind != source:
                self._check_kind(frame)
                yield from self._resample(resampler, None)
                # Interleaved, because PyAV cannot address more than eight planes.
                resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE, frame_size=8192)
                source = kind
            silence = round(gap * SAMPLE_RATE)
            for done in range(0, silence, BLOCK):
                yield np.zeros((len(self.channel_names), min(BLOCK, silence - done)), np.float32)
            frame.pts = None
            self._decoded_seconds += frame.samples / frame.sample_rate
            yield from self._resample(resampler, frame)
        yield from self._resample(resampler, None)

    def _frames(self) -> Iterator[AudioFrame]:
        """Every frame that decodes, carrying on past those that do not."""
        failed_reads = 0
        while failed_reads < _MOST_FAILED_READS:
            try:
                for packet in self._container.av.demux(self._container.stream):
                    if self._stop.is_set():
                        return
                    failed_reads = 0 if packet.size else failed_reads
                    try:
                        yield from (f for f in packet.decode() if f.samples and f.sample_rate)
                    except av.EOFError:
                        return
                    except av.FFmpegError:
                        self._bad_packets += 1
                return
            except (av.FFmpegError, IndexError):  # IndexError: a stream that appears mid-file
                self._bad_packets += not failed_reads
                failed_reads += 1

    def _origin(self) -> float | None:
        start = self._container.av.start_time
        if start is None:
            return None
        seconds = start / av.time_base
        from_zero = self._container.format in _STARTS_AT_ZERO and seconds < LONGEST_LEAD_IN_SECONDS
        return 0.0 if from_zero else seconds

    def _gap_before(self, frame: AudioFrame, due: float | None) -> tuple[float, float | None]:
        """Seconds of silence that keep this frame on the timeline, and when the next is due."""
        time: float | None = frame.time
        length = frame.samples / frame.sample_rate
        if time is None or due is None:
            known = due if time is None else time
            return 0, None if known is None else known + length
        resets = av.format.Flags.ts_discont in av.format.Flags(self._container.av.format.flags)
        longest = LONGEST_BROADCAST_GAP_SECONDS if resets else LONGEST_GAP_SECONDS
        # Bare streams have no clock: FFmpeg counts one up, wrongly after a change of rate.
        counted = self._container.format in ("aac", "mp3") and not self._bad_packets
        if SMALLEST_GAP_SECONDS <= time - due <= longest and not counted:
            self._gap_seconds += (time - due) * bool(self._decoded_seconds)
            return time - due, time + length
        return 0, (due if abs(time - due) < SMALLEST_GAP_SECONDS else time) + length

    def _resample(
        self, resampler: av.AudioResampler | None, frame: AudioFrame | None
    ) -> Iterator[Samples]:
        try:
            frames = resampler.resample(frame) if resampler else []
        except (av.FFmpegError, ValueError):
            self._bad_packets += 1
            return
        for out in frames:
            channels = out.layout.nb_channels
            flat = out.to_ndarray()
            piece = np.nan_to_num(flat, posinf=0, neginf=0).clip(-1e10, 1e10)
            piece = piece.reshape(-1, channels).T
            if channels != len(self.channel_names):  # the layout changed mid-file
                piece = np.tile(piece.mean(axis=0), (len(self.channel_names), 1))
            yield piece

    def _report_damage(self) -> None:
        if not self.samples and not self._container.may_be_empty and not self._stop.is_set():
            raise UnreadableAudio(
                f"The file looks like {self._container.format}, but none of its audio decodes. "
                "It is damaged or cut off: send a whole copy."
            )
        decoded, stated = self._decoded_seconds, self._container.stated_seconds
        length = self.samples / SAMPLE_RATE
        short = stated is not None and length < stated - 0.3 - 0.001 * stated
        if self._bad_packets or short or self._container.ends_mid_page:
            of = f" of a stated {stated:.1f} s" if stated else ""
            self.warnings.append(
                f"The file is damaged or cut off: {decoded:.1f} s decoded{of}. "
                "Words may be missing."
            )
        elif self._gap_seconds > 0.5:
            self.warnings.append(
                f"The audio has {self._gap_seconds:.1f} s of gaps, which were taken as silence. "
                "If the file is damaged, words may be missing."
            )
