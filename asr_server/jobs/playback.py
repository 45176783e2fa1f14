"""Let a browser play a job's audio: by a link that needs no key, and as a WAV where it must."""

import asyncio
import hmac
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing
from typing import BinaryIO

from asr_server.audio.decode import FileReader
from asr_server.audio.mix import downmix
from asr_server.audio.pace import Pace
from asr_server.audio.tracks import TrackWish
from asr_server.audio.wav_header import HEADER_BYTES, wav_header
from asr_server.jobs.folder import Folder
from asr_server.jobs.job import Job
from asr_server.jobs.threads import blocking
from asr_server.transcript import SAMPLE_RATE, AudioLimits

LINK_SECONDS = 12 * 3600
IDLE_SECONDS, MOST_KEPT = 600, 8  # of conversions, which take 115 MB of disk for each hour
CHUNK_BYTES = 2**17


def token_for(job: Job, until: int | None = None) -> str:
    """Signed with the completed job's `attempt`, which is random and never leaves the server."""
    until = until or int(time.time()) + LINK_SECONDS
    signed = f"{until} {job.key_digest}".encode()
    return f"{until}-{hmac.new(str(job.attempt).encode(), signed, 'sha256').hexdigest()[:32]}"


def is_valid(token: str, job: Job) -> bool:
    until = token.partition("-")[0][:12]
    if job.status != "completed" or not until.isdecimal() or int(until) < time.time():
        return False
    return hmac.compare_digest(token.encode(errors="replace"), token_for(job, int(until)).encode())


class Conversion:
    """A job's audio as a WAV on the transcript's clock. It is decoded as far as it is asked for.

    Seeking in the original would be quicker, but in many formats it lands at another time.
    """

    def __init__(self, folder: Folder, seconds: float, limits: AudioLimits) -> None:
        self.size = min(HEADER_BYTES + 2 * round(seconds * SAMPLE_RATE), 2**32 - 2)
        self.used_at = time.monotonic()
        self._lock = asyncio.Lock()
        self._file: BinaryIO = tempfile.TemporaryFile()  # noqa: SIM115
        self._parts = self._decoded(folder, limits)
        self._written = 0

    async def read(self, start: int, end: int) -> AsyncIterator[bytes]:
        while start < end:
            async with self._lock:
                self.used_at = time.monotonic()
                work = asyncio.ensure_future(
                    blocking(self._next, start, min(end, start + CHUNK_BYTES))
                )
                try:
                    data = await asyncio.shield(work)
                finally:  # a browser drops a range at each seek, and the thread must end first
                    await asyncio.wait([work])
            start += len(data)
            if data:
                yield data

    def _next(self, start: int, end: int) -> bytes:
        """Those bytes, or else none, after a little more has been decoded."""
        if self._written < end:
            self._file.seek(self._written)
            self._written += self._file.write(next(self._parts, bytes(CHUNK_BYTES)))
            return b""
        self._file.seek(start)
        return self._file.read(end - start)

    def _decoded(self, folder: Folder, limits: AudioLimits) -> Iterator[bytes]:
        yield wav_header("pcm_s16le", SAMPLE_RATE, 1, self.size)
        options = folder.request(with_references=False)[0].resolved()
        wish = TrackWish(options.audio_track, options.languages)
        with folder.open_audio() as file, closing(FileReader(file, wish, Pace(), limits)) as reader:
            for block in reader.blocks():
                mixed = downmix(block, reader.channel_names)
                yield (32767 * mixed.clip(-1, 1)).astype("<i2").tobytes()


class Conversions:
    """A conversion's file has no name, and goes when the last reader lets go of it."""

    def __init__(self, folder_of: Callable[[Job], Folder], limits: AudioLimits) -> None:
        self._folder_of, self._limits = folder_of, limits
        self._kept: dict[str, Conversion] = {}

    def of(self, job: Job) -> Conversion:
        found = self._kept.pop(job.id, None)
        found = found or Conversion(self._folder_of(job), job.duration or 0, self._limits)
        self._kept = dict([*self._kept.items(), (job.id, found)][-MOST_KEPT:])
        return found

    def drop(self, job_id: str) -> None:
        self._kept.pop(job_id, None)

    async def sweep(self) -> None:
        since = time.monotonic() - IDLE_SECONDS
        self._kept = {id: each for id, each in self._kept.items() if each.used_at > since}
