"""One spoken request. Each phrase is transcribed at its pause, while the person may still speak."""

import asyncio
from dataclasses import replace

import numpy as np
from wyoming.audio import AudioChunk, AudioChunkConverter

from asr_server.audio.live import TurnRules
from asr_server.audio.raw import LOWEST_RATE, RawReader
from asr_server.audio.window import Samples
from asr_server.errors import AsrError, InvalidOption, TooLarge
from asr_server.options import Options
from asr_server.pipeline import live
from asr_server.pool.admission import Admission
from asr_server.text.words import join
from asr_server.transcriber import Transcriber
from asr_server.transcript import SAMPLE_RATE, Segment, seconds

# Home Assistant sends 0.7 s of silence before it stops, so the work starts ahead of that.
RULES = TurnRules(threshold=0.5, padding_ms=400, silence_ms=400)
LONGEST_HEARD_AGAIN = 30 * SAMPLE_RATE


class Utterance:
    """The audio and the text of one spoken request. Always follow with `close`."""

    def __init__(self, transcriber: Transcriber, options: Options, admission: Admission) -> None:
        self._options = options
        self._session = transcriber.live(options, RULES, admission, self._note, partials=False)
        self._reporting = asyncio.create_task(self._session.report())
        self._reader: RawReader | None = None
        self._converter = AudioChunkConverter(width=2, channels=1)
        self._cut_off = b""  # the start of a sample whose rest is in the next chunk
        self._opening: list[Samples] = []
        self._owed, self._answered = 0, asyncio.Event()  # turns
        self._failure: AsrError | None = None
        self._segments: list[Segment] = []
        self.samples = 0

    async def hear(self, chunk: AudioChunk) -> None:
        limits = self._session.model.limits
        is_usual = chunk.width in (2, 3, 4) and chunk.channels in (1, 2)
        if not is_usual or not LOWEST_RATE <= chunk.rate <= limits.sample_rate:
            raise InvalidOption("Send 16-bit mono or stereo audio, at 8 kHz or more.")
        data = self._cut_off + chunk.audio
        whole = len(data) - len(data) % (chunk.width * chunk.channels)
        chunk, self._cut_off = replace(chunk, audio=data[:whole]), data[whole:]
        if not self._reader or self._reader.bytes_per_second != 2 * chunk.rate:
            self._reader = RawReader("pcm_s16le", chunk.rate)
        [samples] = self._reader.decode(self._converter.convert(chunk).audio)
        self.samples += len(samples)
        if seconds(self.samples) > limits.seconds:
            raise TooLarge("The audio is too long. Stop sooner, or raise max_audio_seconds.")
        if len(samples) and self.samples <= LONGEST_HEARD_AGAIN:
            self._opening.append(samples)
        await self._session.hear(samples)

    async def finish(self) -> tuple[str, str | None]:
        """The text and its language. If any part failed, there is an error and no text."""
        await self._commit(only_speech=True)
        if not self._segments and self._opening:
            # The live detector can miss a soft word, which the one for files finds.
            self._session.clear()
            self._session.update(self._options, None)
            await self._session.hear(np.concatenate(self._opening))
            await self._commit(only_speech=False)
        language = next((segment.language for segment in self._segments), None)
        return join(segment.text for segment in self._segments), language

    def close(self) -> None:
        self._reporting.cancel()
        self._session.close()

    async def _commit(self, only_speech: bool) -> None:
        if self._session.is_in_turn or not only_speech:
            await self._session.commit()
        while self._owed:
            self._answered.clear()
            await self._answered.wait()
        if self._failure:
            raise self._failure

    async def _note(self, event: live.Event) -> None:
        match event:
            case live.Committed():
                self._owed += 1
            case live.Heard():
                self._segments += event.result.outcome.segments
            case live.Completed():
                self._owed -= 1
            case live.Failed():
                self._owed -= 1
                self._failure = event.error
        self._answered.set()
