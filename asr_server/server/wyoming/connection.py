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

from asr_server import __version__, fields
from asr_server.errors import AsrError, Idle, InvalidOption, TooLarge
from asr_server.options import Options
from asr_server.pool.admission import Admission
from asr_server.pool.pool import Pool
from asr_server.server.wyoming.utterance import Utterance
from asr_server.settings import Settings
from asr_server.text.languages import language_code, language_tags
from asr_server.transcriber import Transcriber
from asr_server.transcript import seconds

MOST_PART_BYTES = 2**22  # of an event: two minutes of audio

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, pool: Pool, admission: Admission, settings: Settings) -> None:
        self._pool, self._admission, self._settings = pool, admission, settings
        self._options = Options()
        self._utterance: Utterance | None = None

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer the client's events.

        An error is sent, and then the connection is closed, which Home Assistant notices.
        """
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
            self._options = self._options_in(event)
        elif AudioStart.is_type(event.type):
            self._drop_utterance()
        elif AudioChunk.is_type(event.type):
            await self._current().hear(AudioChunk.from_event(event))
        elif AudioStop.is_type(event.type):
            return await self._finish(self._current())
        return None

    def _options_in(self, event: Event) -> Options:
        asked = Transcribe.from_event(event)
        language = asked.language or ""
        name = asked.name if asked.name in self._pool.names.listed else self._model_for(language)
        # A model takes the first keywords that fit, so a large home is no cause for an error.
        names, terms = (event.data.get(f"transcript_{kind}") or [] for kind in ("names", "terms"))
        keywords = [hint for hint in names + terms if len(hint) <= self._settings.max_text_chars]
        keywords = keywords[: self._settings.max_list_items]
        return fields.parse(Options, {"model": name, "language": language, "keywords": keywords})

    def _model_for(self, language: str) -> str:
        """The first that knows it. Home Assistant offers all models' languages, and names none."""
        code = language_code(language)
        for name in self._pool.names.listed:
            if code in self._pool.find(name).capabilities.languages:
                return name
        return ""

    def _current(self) -> Utterance:
        if not self._utterance:
            self._admission.require_open(needs_model=False)
            self._utterance = Utterance(Transcriber(self._pool), self._options, self._admission)
        return self._utterance

    async def _finish(self, utterance: Utterance) -> Transcript:
        stopped = time.perf_counter()
        text, language = await utterance.finish()
        delay = round(time.perf_counter() - stopped, 3)
        fields = {"audio_seconds": seconds(utterance.samples), "seconds": delay}
        log.info("wyoming", extra={"fields": fields})
        self._drop_utterance()
        self._options = Options()
        return Transcript(text, language=language)

    def _drop_utterance(self) -> None:
        if self._utterance:
            self._utterance.close()
        self._utterance = None

    def _info(self) -> Info:
        ours = Attribution("asr-server", "")
        models = [
            AsrModel(name, ours, True, name, None, self._tags_of(name))
            for name in self._pool.names.listed
        ]
        return Info(
            asr=[AsrProgram("asr-server", ours, True, "Speech to text", __version__, models)]
        )

    def _tags_of(self, name: str) -> list[str]:
        codes = self._pool.find(name).capabilities.languages
        return [tag for code in codes for tag in language_tags(code)]


class _Bounded:
    """The library reads as many bytes as an event claims to have."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.readline = reader, reader.readline

    async def readexactly(self, count: int) -> bytes:
        if count > MOST_PART_BYTES:
            raise TooLarge("The event is over 4 MB. Send the audio in smaller chunks.")
        return await self._reader.readexactly(count)
