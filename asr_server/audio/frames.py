"""Decode one container's frames, keep them on its timeline, and note what is damaged."""

from collections.abc import Iterator

import av
from av.audio.frame import AudioFrame

from asr_server.audio.container import Container
from asr_server.audio.pace import Pace

SMALLEST_GAP_SECONDS = 0.1  # less is jitter in the timestamps
LONGEST_LEAD_IN_SECONDS = 60  # a file that starts later was cut from a longer stream
LONGEST_GAP_SECONDS = 3600  # a longer jump is a damaged timestamp
LONGEST_BROADCAST_GAP_SECONDS = 10  # in formats whose clock may be reset; FFmpeg's own bound
_STARTS_AT_ZERO = {"matroska", "mov"}  # players count from 0, not from the first packet
_MOST_FAILED_READS = 100  # in a row
_TAGS = (b"TAG", b"ID3", b"APETAGEX")  # FFmpeg passes these on as packets in the middle of an MP3


class FrameReader:
    def __init__(self, container: Container, pace: Pace) -> None:
        self._container, self._pace = container, pace
        self._end = 0.0  # of the latest packet of any stream, in the container's seconds
        self._padding_seconds = 0.0  # all the silence that was put in
        self.bad_packets = 0
        self.decoded_seconds = 0.0
        self.gap_seconds = 0.0  # between frames
        self.stated_seconds: float | None = None  # these two are known once `frames` has ended
        self.is_cut_off = False

    def frames(self) -> Iterator[tuple[float, AudioFrame]]:
        """Each frame, after the seconds of silence that keep it on the timeline."""
        due = self._origin()
        for frame in self._decoded():
            gap, due = self._gap_before(frame, due)
            self._padding_seconds += gap
            self.decoded_seconds += frame.samples / frame.sample_rate
            yield gap, frame
        self._judge_length()

    def _judge_length(self) -> None:
        container, length = self._container, self.decoded_seconds + self._padding_seconds
        end, slack = container.stated_end, 0.3 + 0.001 * length
        if end is None:
            self.stated_seconds = container.stated_seconds
        else:
            self.stated_seconds = length + max(0, end - self._end)
            if container.av.streams.video:
                slack += 1  # a last picture may last a second, unstated
        self.is_cut_off = container.ends_mid_chunk or length < (self.stated_seconds or 0) - slack

    def _decoded(self) -> Iterator[AudioFrame]:
        """Every frame that decodes, carrying on past those that do not."""
        container, failed_reads = self._container, 0
        has_end = container.stated_end is not None  # `_end` is needed only then, and is slow
        streams = container.av.streams if has_end else [container.stream]
        while failed_reads < _MOST_FAILED_READS:
            try:
                for packet in container.av.demux(*streams):
                    if not self._pace.goes_on():
                        return
                    failed_reads = 0 if packet.size else failed_reads
                    if has_end and packet.pts is not None and packet.time_base:
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        self._end = max(self._end, end)
                    if has_end and packet.stream.index != container.stream.index:
                        continue
                    try:
                        frames = container.stream.decode(packet)
                    except av.EOFError:
                        return
                    except av.FFmpegError:
                        self.bad_packets += not bytes(packet).startswith(_TAGS)
                    else:
                        for frame in frames:
                            if frame.samples and frame.sample_rate:
                                yield frame
                return
            except (av.FFmpegError, IndexError):  # IndexError: a stream that appears mid-file
                self.bad_packets += not failed_reads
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
        if abs(time - due) < SMALLEST_GAP_SECONDS:
            return 0, due + length
        resets = av.format.Flags.ts_discont in av.format.Flags(self._container.av.format.flags)
        longest = LONGEST_BROADCAST_GAP_SECONDS if resets else LONGEST_GAP_SECONDS
        # Bare streams have no clock: FFmpeg counts one up, wrongly after a change of rate.
        counted = self._container.format in ("aac", "mp3") and not self.bad_packets
        if 0 < time - due <= longest and not counted:
            if self.decoded_seconds:
                self.gap_seconds += time - due
            return time - due, time + length
        return 0, time + length
