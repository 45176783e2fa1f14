"""Transcribe a live session's pieces, carrying the language and the last words between them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from asr_server.audio.live import speech_windows
from asr_server.audio.window import FRAMES_PER_SECOND, Window
from asr_server.audio.windows import SHORTEST_SPEECH
from asr_server.diarization.snippets import Snippets, SpeakerModel, joined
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
        self.speaker_model: SpeakerModel | None = None  # where the voices are wanted
        self._spoken: dict[str, float] = {}  # seconds of speech, by language
        self._latest: asyncio.Task[Outcome] | None = None
        self._latest_end = 0  # in frames

    def start_final(self, audio: Window) -> asyncio.Task[Outcome]:
        """Its text bears on later pieces only once it is kept."""
        return self._start(audio, Priority.LIVE)

    def confirm(
        self, drafted: Window, draft: asyncio.Task[Outcome], audio: Window
    ) -> asyncio.Task[Outcome]:
        """The draft's text, unless the rest of the audio has speech that was too soft to be
        noticed live."""
        options, before = replace(self.options, priority=Priority.LIVE), self._before(audio)

        async def final() -> Outcome:
            windows = await self._windows(audio, options)
            late = (w.is_speech[w.positions > drafted.positions[-1]].sum() for w in windows)
            if sum(late) < SHORTEST_SPEECH:
                return await draft
            discard(draft)
            return await self._transcribe(audio, options, before)

        task = asyncio.create_task(final())
        task.add_done_callback(lambda _: discard(draft))
        return task

    def keep(self, audio: Window, final: asyncio.Task[Outcome]) -> None:
        self._latest, self._latest_end = final, int(audio.positions[-1])
        final.add_done_callback(lambda _: self._count_languages(segments_of(final)))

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
        options = replace(self.options, priority=priority)
        return asyncio.create_task(self._transcribe(audio, options, self._before(audio)))

    def _before(self, audio: Window) -> asyncio.Task[Outcome] | None:
        pause = (int(audio.positions[0]) - self._latest_end) / FRAMES_PER_SECOND
        return self._latest if 0 <= pause <= LONGEST_BREATH_SECONDS else None

    async def _windows(self, audio: Window, options: Options) -> list[Window]:
        length, is_final = self.model.capabilities.window_seconds, options.priority is Priority.LIVE
        return await asyncio.to_thread(speech_windows, audio, length, options.detection, is_final)

    async def _transcribe(
        self, audio: Window, options: Options, before: asyncio.Task[Outcome] | None
    ) -> Outcome:
        is_final, outcome = options.priority is Priority.LIVE, Outcome()
        voices: list[Snippets] = []
        speaker_model = self.speaker_model if is_final else None
        async with self.model.lease(options.priority) as lease:
            windows = await self._windows(audio, options)
            follows = await _last_segment(before)
            for window in windows:
                item = WorkItem((window,), options, self._language, follows=follows)
                [found] = await lease.run(replace(item, speaker_model=speaker_model))
                voices += filter(None, [found.voices])
                outcome, follows = outcome + found, None if found.segments else follows
        segments = await Finisher(options).finish(outcome.segments)
        return replace(outcome, segments=segments, voices=joined(voices) if voices else None)


def discard(task: asyncio.Task[Outcome]) -> None:
    if not task.cancel() and not task.cancelled():
        task.exception()  # or asyncio logs that the exception was never retrieved


def segments_of(piece: asyncio.Task[Outcome]) -> Sequence[Segment]:
    """Of a piece that has ended, with text or not."""
    return () if piece.cancelled() or piece.exception() else piece.result().segments


async def _last_segment(piece: asyncio.Task[Outcome] | None) -> Segment | None:
    """The segment that the next piece follows on from. None if it came with a warning."""
    if piece is None:
        return None
    await asyncio.wait([piece])
    if piece.cancelled() or piece.exception() or piece.result().warnings:
        return None
    return next(reversed(piece.result().segments), None)
