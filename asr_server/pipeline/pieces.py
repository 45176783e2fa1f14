"""Transcribe a live session's pieces, carrying the language and the last words between them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from asr_server.audio.live import speech_windows
from asr_server.audio.window import FRAMES_PER_SECOND, Window
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Options, Priority
from asr_server.pipeline.finishing import Finisher
from asr_server.pool.model import Model
from asr_server.transcript import Segment, seconds

# After a pause up to this long, the speaker is probably still in the same sentence.
LONGEST_BREATH_SECONDS = 1.0
# The session's language is the one with the most speech, once that has this many seconds. Earlier
# speech counts half as much after each half-life of later speech, so that a real change wins.
LANGUAGE_SECONDS, LANGUAGE_HALF_LIFE_SECONDS = 3.0, 20.0


class PieceTranscriber:
    def __init__(self, model: Model, options: Options) -> None:
        self.model, self.options = model, options
        self._spoken: dict[str, float] = {}  # seconds of speech, by language
        self._latest: asyncio.Task[Outcome] | None = None
        self._latest_end = 0  # in frames

    def start_final(self, audio: Window) -> asyncio.Task[Outcome]:
        self._latest = self._start(audio, Priority.LIVE)
        self._latest_end = int(audio.positions[-1])
        return self._latest

    def start_partial(self, audio: Window) -> asyncio.Task[Outcome]:
        return self._start(audio, Priority.PARTIAL)

    @property
    def _language(self) -> str | None:
        """The session's language. A piece is decoded in it, unless surely in another."""
        language = max(self._spoken, key=self._spoken.__getitem__, default=None)
        return language if language and self._spoken[language] >= LANGUAGE_SECONDS else None

    def _count_languages(self, segments: Sequence[Segment]) -> None:
        for segment in segments:
            length = seconds(segment.end - segment.start)
            decay = 0.5 ** (length / LANGUAGE_HALF_LIFE_SECONDS)
            self._spoken = {code: decay * spoken for code, spoken in self._spoken.items()}
            if segment.language:
                self._spoken[segment.language] = self._spoken.get(segment.language, 0) + length

    def _start(self, audio: Window, priority: Priority) -> asyncio.Task[Outcome]:
        pause = (int(audio.positions[0]) - self._latest_end) / FRAMES_PER_SECOND
        before = self._latest if 0 <= pause <= LONGEST_BREATH_SECONDS else None
        options = replace(self.options, priority=priority)
        return asyncio.create_task(self._transcribe(audio, options, before))

    async def _transcribe(
        self, audio: Window, options: Options, before: asyncio.Task[Outcome] | None
    ) -> Outcome:
        is_final, outcome = options.priority is Priority.LIVE, Outcome()
        window_seconds = self.model.capabilities.window_seconds
        async with self.model.lease(options.priority) as lease:
            windows = await asyncio.to_thread(
                speech_windows, audio, window_seconds, options.detection, detect_again=is_final
            )
            follows = await _last_segment(before)
            for window in windows:
                [found] = await lease.run(
                    WorkItem((window,), options, self._language, follows=follows)
                )
                if is_final:
                    self._count_languages(found.segments)
                outcome, follows = outcome + found, None if found.segments else follows
        return replace(outcome, segments=await Finisher(options).finish(outcome.segments))


async def _last_segment(piece: asyncio.Task[Outcome] | None) -> Segment | None:
    """The segment that the next piece follows on from. None if it came with a warning."""
    if piece is None:
        return None
    await asyncio.wait([piece])
    if piece.cancelled() or piece.exception() or piece.result().warnings:
        return None
    return next(reversed(piece.result().segments), None)
