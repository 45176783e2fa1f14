"""Open a recording as data only, and read what its container claims about it."""

import io
import struct
from typing import Any, BinaryIO

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from asr_server.errors import InvalidOption, UnreadableAudio

# Formats whose length FFmpeg reads from a header. For the rest it guesses from the bit rate.
_STATED_LENGTH = {"mov", "matroska", "flac", "caf", "aiff", "avi", "asf", "flv", "wv", "tta"}
_PLAYLISTS = (b"ffconcat", b"#EXTM3U", b"[playlist]", b"<MPD", b"v=0")
_STREAMED_SIZE = 0x7FFF_0000  # a WAV size this large is a placeholder for "unknown"


class _Nameless:
    """Hides a file's name from FFmpeg, so that only the content decides the format."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError, OverflowError):  # a damaged index can hold any offset
            return -1


class Container:
    def __init__(self, file: BinaryIO, track: int | None) -> None:
        self._size = file.seek(0, io.SEEK_END)
        self._head = _read_head(file)
        self.ends_mid_page = self._head.startswith(b"OggS") and _ends_mid_page(file, self._size)
        file.seek(0)
        options = {"protocol_whitelist": "none"}  # or a playlist could open files and addresses
        self._wav_data = _wav_data_chunk(self._head)
        if self._wav_has_stale_header():
            options["ignore_length"] = "1"
        source: Any = _Nameless(file)
        try:
            self.av: InputContainer = av.open(
                source, "r", container_options=options, metadata_errors="replace"
            )
        except (av.FFmpegError, ValueError):
            raise UnreadableAudio(self._why_unreadable()) from None
        try:
            self.format = self.av.format.name.split(",")[0]
            self.tracks = len(self.av.streams.audio)
            self.track = self._choose_track(track)
            self.stream: AudioStream = self.av.streams.audio[self.track]
        except BaseException:
            self.av.close()
            raise

    @property
    def stated_seconds(self) -> float | None:
        """How long the audio should be, where a header says so."""
        if self._wav_data:
            size, rate = self._wav_data[1], self.stream.codec_context.bit_rate
            return size * 8 / rate if rate and 0 < size < _STREAMED_SIZE else None
        counted = self.format == "mp3" and any(
            tag in self._head[:200] for tag in (b"Xing", b"Info", b"VBRI")
        )
        if not counted and self.format not in _STATED_LENGTH:
            return None
        if self.stream.duration and self.stream.time_base and self.format != "asf":
            return float(self.stream.duration * self.stream.time_base)
        # The container's length is that of its longest stream, which may be another one.
        alone = len(self.av.streams) == 1
        return self.av.duration / av.time_base if alone and self.av.duration else None

    @property
    def known_seconds(self) -> float | None:
        """A length that is fit to refuse the file by, before any of it is decoded."""
        if self._wav_data:
            rate = self.stream.codec_context.bit_rate
            held = (self._size - self._wav_data[0]) * 8 / rate if rate else 0
            return min(held, self.stated_seconds or held)
        if self.format == "ogg" and self.av.duration:  # from the last page's timestamp
            return self.av.duration / av.time_base
        return self.stated_seconds

    @property
    def may_be_empty(self) -> bool:
        """A WAV that is only a header is an empty recording. Elsewhere no audio is a failure."""
        return bool(self._wav_data and self._wav_data[0] >= self._size and not self.stated_seconds)

    def _choose_track(self, track: int | None) -> int:
        if not self.tracks:
            raise UnreadableAudio("The file has no audio track. Send a recording with sound.")
        if track is None:
            marked = (s.disposition & Disposition.default for s in self.av.streams.audio)
            track = next((number for number, default in enumerate(marked) if default), 0)
        elif not 0 <= track < self.tracks:
            raise InvalidOption(
                f"There is no audio track {track}: the file has {self.tracks}, counted from 0.",
                "audio_track",
            )
        if self.av.streams.audio[track].codec_context is None:
            raise UnreadableAudio("FFmpeg has no decoder for this audio. Convert it to WAV.")
        return track

    def _wav_has_stale_header(self) -> bool:
        """A recorder that streams or crashes leaves sizes that end before the audio does."""
        if not self._wav_data:
            return False
        start, size = self._wav_data
        riff_end = struct.unpack_from("<I", self._head, 4)[0] + 8
        unfinished = riff_end <= start + size + 1 and self._size > start + size + 1024
        return size == 0 or size >= _STREAMED_SIZE or unfinished

    def _why_unreadable(self) -> str:
        if not self._size:
            return "The file is empty (0 bytes). Check that the recording was saved and sent."
        if any(sign in self._head[:200] for sign in _PLAYLISTS):
            return "The file is a playlist, which is never followed. Send the recording itself."
        if self._head[4:8] == b"ftyp":
            return (
                "The MP4 file's index (moov) is missing or damaged, as when a recording or an "
                "upload is cut off. Send the whole file."
            )
        return (
            "The file is not audio or video in any format that FFmpeg reads, or its header is "
            "damaged. Send a recording such as WAV, MP3 or M4A; raw PCM needs a WAV header."
        )


def _read_head(file: BinaryIO) -> bytes:
    """The first 64 kB after any ID3 tag, which can hold a large picture."""
    file.seek(0)
    tag = file.read(10)
    tagged = len(tag) == 10 and tag.startswith(b"ID3")
    file.seek(10 + sum(byte << 7 * (3 - i) for i, byte in enumerate(tag[6:])) if tagged else 0)
    return file.read(65_536)


def _ends_mid_page(file: BinaryIO, size: int) -> bool:
    """Ogg states no length, but a cut shows in a last page that is shorter than it says."""
    file.seek(max(0, size - 65_536))
    page = b"".join(file.read().rpartition(b"OggS\0")[1:])
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _wav_data_chunk(head: bytes) -> tuple[int, int] | None:
    """Where a WAV's audio starts, and its stated size in bytes."""
    if head[:4] != b"RIFF" or head[8:12] != b"WAVE":
        return None
    place = 12
    while place + 8 <= len(head):
        name, size = struct.unpack_from("<4sI", head, place)
        if name == b"data":
            return place + 8, size
        place += 8 + size + size % 2
    return None
