"""Open a recording as data only, and read what its container claims about it."""

import re
import struct
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from asr_server.audio.links import Link, id3_size, matroska_number
from asr_server.audio.tracks import TrackWish, choose_track
from asr_server.errors import UnreadableAudio
from asr_server.transcript import SAMPLE_RATE

# Formats whose length FFmpeg reads from a header. For the rest it guesses from the bit rate.
_STATED_LENGTH = {"mov", "flac", "caf", "aiff", "avi", "wv", "tta"}
_STATED_END = {"matroska", "asf", "flv"}  # these state one time, for all their streams together
_PLAYLISTS = (b"ffconcat", b"#EXTM3U", b"[playlist]", b"<MPD", b"v=0")
_XING_COUNT = re.compile(rb"(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f](.{4})", re.DOTALL)
_CLUSTER = b"\x1f\x43\xb6\x75"  # of Matroska
_STREAMED_SIZE = 0x7FFF_0000  # a WAV size this large is a placeholder for "unknown"


class Container:
    """One opened recording, with its chosen audio track."""

    def __init__(self, link: Link, wish: TrackWish, is_headerless: bool = False) -> None:
        self._size = link.size
        # A tag can hold a large picture.
        self._head = b"" if is_headerless else link.at(id3_size(link.at(0, 10)), 65_536)
        self.ends_mid_chunk = _ends_mid_chunk(link, self._head)
        link.seek(0)
        options = {"protocol_whitelist": "none"}  # or a playlist could open files and addresses
        # Bare samples are a WAV's data with nothing round it.
        self._wav_data = (0, link.size) if is_headerless else _wav_data_chunk(self._head)
        if is_headerless:
            options["sample_rate"] = str(SAMPLE_RATE)
        elif self._wav_has_stale_header():
            options["ignore_length"] = "1"
        source: Any = link
        format = "s16le" if is_headerless else None
        try:
            self.av: InputContainer = av.open(
                source, "r", format, container_options=options, metadata_errors="replace"
            )
        except (av.FFmpegError, ValueError):
            raise UnreadableAudio(self._why_unreadable()) from None
        try:
            self.format = self.av.format.name.split(",")[0]
            self.track = choose_track(self.av.streams.audio, wish)
            self.stream: AudioStream = self.av.streams.audio[self.track]
            if self.stream.codec_context is None:
                raise UnreadableAudio("FFmpeg has no decoder for this audio. Convert it to WAV.")
        except BaseException:
            self.av.close()
            raise

    @property
    def stated_seconds(self) -> float | None:
        """How long the audio should be, where a header says so."""
        if self._wav_data:
            size, rate = self._wav_data[1], self.stream.codec_context.bit_rate
            return size * 8 / rate if rate and 0 < size < _STREAMED_SIZE else None
        # FFmpeg distrusts this count, and guesses, if a large tag follows the audio.
        if self.format == "mp3" and (xing := _XING_COUNT.search(self._head[:200])):
            rate = self.stream.codec_context.sample_rate or SAMPLE_RATE
            return int.from_bytes(xing[1]) * (1152 if rate >= 32_000 else 576) / rate or None
        counted = self.format == "mp3" and b"VBRI" in self._head[:200]
        if not counted and self.format not in _STATED_LENGTH:
            return None
        return float((self.stream.duration or 0) * (self.stream.time_base or 0)) or None

    @property
    def stated_end(self) -> float | None:
        """When the file's longest stream should end, where a header says only that."""
        known = self.format in _STATED_END and self.av.duration
        return (self.av.duration or 0) / av.time_base if known else None

    @property
    def known_seconds(self) -> float | None:
        """A length that is fit to refuse the file by, before any of it is decoded."""
        if self._wav_data:
            rate = self.stream.codec_context.bit_rate
            held = (self._size - self._wav_data[0]) * 8 / rate if rate else 0
            return min(held, self.stated_seconds or held)
        # Ogg's comes from the last page's timestamp.
        end = (self.av.duration or 0) / av.time_base if self.format == "ogg" else self.stated_end
        if end and len(self.av.streams) == 1:
            return end - (self.av.start_time or 0) / av.time_base
        return self.stated_seconds

    @property
    def may_be_empty(self) -> bool:
        """Whether it is a WAV with only a header. In any other file, no audio is a failure."""
        return bool(self._wav_data and self._wav_data[0] >= self._size and not self.stated_seconds)

    def _wav_has_stale_header(self) -> bool:
        """Whether a WAV's sizes end before its audio, as when a recorder streams or crashes."""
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


def _ends_mid_chunk(link: Link, head: bytes) -> bool:
    """Whether an Ogg, WebM or AVI file is cut off, judged by the size of its last chunk.

    Ogg and a browser's WebM state no length, and FFmpeg shortens an AVI's.
    Ogg's end-of-stream flag is no guide, because some recorders never set it.
    """
    if head[:4] == b"RIFF" and head[8:12] == b"AVI ":
        return link.size < int.from_bytes(head[4:8], "little") < _STREAMED_SIZE
    if b"webm" in head[:64] or b"matroska" in head[:64]:
        return _ends_mid_block(_tail_from(link, _CLUSTER, 2**20))
    if head[:4] != b"OggS":
        return False
    page = _tail_from(link, b"OggS\0", 65_536)
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _tail_from(link: Link, sign: bytes, most: int) -> bytes:
    """The bytes from the last `sign` on, or none if it is not that near the end."""
    _, found, rest = link.at(max(0, link.size - most), most).rpartition(sign)
    return found and found + rest


def _ends_mid_block(cluster: bytes) -> bool:
    """Whether a Matroska cluster is cut off. A browser states only the sizes of its blocks."""
    at = len(_CLUSTER) + matroska_number(cluster[4:12])[0]
    while cluster[at : at + 1] in (b"\xe7", b"\xa3", b"\xa0", b"\xbf"):  # time, blocks, checksum
        at += 1 + sum(matroska_number(cluster[at + 1 : at + 9]))
    return bool(cluster) and at > len(cluster)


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
