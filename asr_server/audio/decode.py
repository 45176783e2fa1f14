"""Decode any recording as a stream of 16 kHz blocks, on its container's timeline.

PyAV brings FFmpeg's libraries with it, so no program has to be installed or supervised.
"""

import io
from collections.abc import Iterator
from contextlib import closing
from typing import BinaryIO

import av
import numpy as np
from av.audio.frame import AudioFrame

from asr_server.audio.container import Container
from asr_server.audio.frames import FrameReader
from asr_server.audio.headerless import Headerless
from asr_server.audio.links import Link, links_of
from asr_server.audio.pace import Pace, PacedFile
from asr_server.audio.resampling import Resampler
from asr_server.audio.tracks import TrackWish, describe_tracks
from asr_server.audio.window import FRAME, Samples
from asr_server.errors import InvalidOption, TooLarge, UnreadableAudio
from asr_server.transcript import SAMPLE_RATE, AudioLimits

BLOCK = 128 * FRAME  # about 4 s
LOWEST_RATE = 2000  # Hz; less holds no speech, and would swell without bound when resampled
SMALLEST_UNREAD_BYTES = 4096  # less after the end of a file is padding or a tag


class FileReader:
    """One pass over one audio track. `warnings` is complete once `blocks` has ended."""

    def __init__(self, file: BinaryIO, wish: TrackWish, pace: Pace, limits: AudioLimits) -> None:
        paced, is_headerless = PacedFile(file, pace), isinstance(file, Headerless)
        if is_headerless:  # whole samples only, and none of them is the start of another file
            links = [Link(paced, 0, file.seek(0, io.SEEK_END) // 2 * 2)]
        else:
            links = links_of(paced)
        first, *self._later_links = links
        self._container = Container(first, wish, is_headerless)
        self._wish, self._pace, self._limits = wish, pace, limits
        self._readers: list[FrameReader] = []  # one for each link
        self._unread_bytes = 0
        self.channel_names: list[str] = []
        self.samples = 0  # given out so far
        self.warnings: list[str] = []
        if wish.track is None and len(tracks := self._container.av.streams.audio) > 1:
            self.warnings.append(
                f"The file has the audio tracks {describe_tracks(tracks)}, and track "
                f"{self._container.track} was used. Choose another with audio_track."
            )

    def close(self) -> None:
        self._container.av.close()

    def blocks(self) -> Iterator[Samples]:
        """The audio in arrays of (channels, BLOCK), whatever the codec. The last is shorter."""
        held: list[Samples] = []
        count = 0
        for piece in self._pieces():
            held.append(piece)
            count += piece.shape[1]
            self._pace.earn(piece.shape[1] / SAMPLE_RATE * max(1, len(piece) / 2))
            if count >= BLOCK:
                *whole, rest = np.split(np.hstack(held), range(BLOCK, count + 1, BLOCK), axis=1)
                yield from map(self._counted, whole)
                held, count = [rest], rest.shape[1]
            if not self._pace.goes_on():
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
        yield from self._link_pieces(self._container)
        for link in self._later_links:
            if not self._pace.goes_on():
                return
            try:
                container = Container(link, self._wish)
            except (UnreadableAudio, InvalidOption):
                self._unread_bytes += link.size
                continue
            with container.av:
                yield from self._link_pieces(container)

    def _link_pieces(self, container: Container) -> Iterator[Samples]:
        resampler, source = None, None
        self._readers.append(reader := FrameReader(container, self._pace))
        for gap, frame in reader.frames():
            kind = (frame.format.name, frame.layout, frame.sample_rate)
            if resampler is None or gap or kind != source:
                self.channel_names = self.channel_names or [c.name for c in frame.layout.channels]
                self._check_kind(frame)  # first, because a false rate gives a false length
                self._check_length(container.known_seconds or 0)
                yield from self._resample(resampler, None)
                resampler, source = Resampler(frame), kind
                silence, channels = round(gap * SAMPLE_RATE), len(self.channel_names)
                for done in range(0, silence, BLOCK):
                    yield np.zeros((channels, min(BLOCK, silence - done)), np.float32)
            yield from self._resample(resampler, frame)
        yield from self._resample(resampler, None)

    def _resample(self, resampler: Resampler | None, frame: AudioFrame | None) -> Iterator[Samples]:
        """With no frame, what the resampler still holds."""
        if not resampler:
            return
        try:
            pieces = resampler.feed(frame) if frame else resampler.finish()
        except (av.FFmpegError, ValueError):
            self._readers[-1].bad_packets += 1
            return
        for piece in pieces:
            if len(piece) != len(self.channel_names):  # the layout changed mid-file
                piece = np.tile(piece.mean(axis=0), (len(self.channel_names), 1))
            yield piece

    def _report_damage(self) -> None:
        if not self.samples and not self._container.may_be_empty and self._pace.goes_on():
            raise UnreadableAudio(
                f"The file looks like {self._container.format}, but none of its audio decodes. "
                "It is damaged or cut off: send a whole copy."
            )
        decoded = sum(reader.decoded_seconds for reader in self._readers)
        gaps = sum(reader.gap_seconds for reader in self._readers)
        if any(reader.bad_packets or reader.is_cut_off for reader in self._readers):
            stated = sum(r.stated_seconds or r.decoded_seconds for r in self._readers)
            of = f" of a stated {stated:.1f} s" if stated > decoded + 0.05 else ""
            self.warnings.append(
                f"The file is damaged or cut off: {decoded:.1f} s decoded{of}. "
                "Words may be missing."
            )
        elif gaps > 0.5:
            self.warnings.append(
                f"The audio has {gaps:.1f} s of gaps, which were taken as silence. "
                "If the file is damaged, words may be missing."
            )
        if self._unread_bytes >= SMALLEST_UNREAD_BYTES:
            self.warnings.append(
                f"{self._unread_bytes / 1000:.0f} kB of the file were left unread: they follow the "
                "end of a recording, and do not decode. If they are another one, send it apart."
            )


def channel_count(file: BinaryIO, wish: TrackWish, limits: AudioLimits) -> int:
    pace = Pace(limits.reading_cost)
    with pace.turn(), closing(FileReader(file, wish, pace, limits)) as reader:
        next(reader.blocks(), None)
        return max(1, len(reader.channel_names))
