"""One client's events. It has the limits of a live session."""

import asyncio
import logging
import time
from typing import Any

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

from asr_server import __version__
from asr_server.assist.utterance import Utterance
from asr_server.errors import AsrError, Idle, InvalidOption, TooLarge
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.request import Request
from asr_server.settings import Settings
from asr_server.transcript import seconds

MOST_PART_BYTES = 2**22  # of an event: two minutes of audio

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, pool: Pool, admission: Admission, settings: Settings) -> None:
        self._pool, self._admission, self._settings = pool, admission, settings
        self._request = Request()
        self._utterance: Utterance | None = None

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """An error is sent, and then the connection is closed, which Home Assistant notices."""
        try:
            try:
                with self._admission.admit("max_live_connections", needs_model=False):
                    await self._converse(_Bounded(reader), writer)
            except AsrError as error:
                log.info("wyoming", extra={"fields": {"error": error.code or "other"}})
                await async_write_event(Error(str(error), error.code).event(), writer)
        except (OSError, asyncio.IncompleteReadError):
            pass  # the client has gone
        finally:
            self._drop_utterance()
            writer.close()

    async def _converse(self, reader: Any, writer: asyncio.StreamWriter) -> None:
        patience = self._settings.header_seconds
        while True:
            try:
                async with asyncio.timeout(patience):
                    event = await async_read_event(reader)
                if event is None:
                    return
                if answer := await self._handle(event):
                    await async_write_event(answer.event(), writer)
            except TimeoutError:
                raise Idle(f"Nothing came for {patience:g} s. Connect again.") from None
            except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
                raise InvalidOption("That is not a Wyoming event that can be used here.") from None
            patience = self._settings.live_idle_seconds

    async def _handle(self, event: Event) -> Eventable | None:
        if Describe.is_type(event.type):
            return self._info()
        if Ping.is_type(event.type):
            return Pong(Ping.from_event(event).text)
        if Transcribe.is_type(event.type):
            asked = Transcribe.from_event(event)
            name = asked.name if asked.name in self._pool.names.listed else ""
            self._request = Request.parse({"model": name, "language": asked.language or ""})
        elif AudioStart.is_type(event.type):
            self._drop_utterance()
        elif AudioChunk.is_type(event.type):
            await self._current().hear(AudioChunk.from_event(event))
        elif AudioStop.is_type(event.type):
            return await self._finish(self._current())
        return None

    def _current(self) -> Utterance:
        if not self._utterance:
            self._admission.require_open(needs_model=False)
            self._utterance = Utterance(*self._pool.resolve(self._request), self._admission)
        return self._utterance

    async def _finish(self, utterance: Utterance) -> Transcript:
        stopped = time.perf_counter()
        text, language = await utterance.finish()
        delay = round(time.perf_counter() - stopped, 3)
        fields = {"audio_seconds": seconds(utterance.samples), "seconds": delay}
        log.info("wyoming", extra={"fields": fields})
        self._drop_utterance()
        self._request = Request()
        return Transcript(text, language=language)

    def _drop_utterance(self) -> None:
        if self._utterance:
            self._utterance.close()
        self._utterance = None

    def _info(self) -> Info:
        ours = Attribution("asr-server", "")
        models = [
            AsrModel(
                name, ours, True, name, None, list(self._pool.find(name).capabilities.languages)
            )
            for name in self._pool.names.listed
        ]
        return Info(
            asr=[AsrProgram("asr-server", ours, True, "Speech to text", __version__, models)]
        )


class _Bounded:
    """The library reads as many bytes as an event claims to have."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.readline = reader, reader.readline

    async def readexactly(self, count: int) -> bytes:
        if count > MOST_PART_BYTES:
            raise TooLarge("The event is over 4 MB. Send the audio in smaller chunks.")
        return await self._reader.readexactly(count)
