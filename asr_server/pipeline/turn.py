"""One turn of live speech: audio in as it is spoken, and text out that is never retracted."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from asr_server.audio.live import speech_windows
from asr_server.errors import AsrError, TooLarge
from asr_server.pipeline.agreement import Agreement
from asr_server.pipeline.transcriber import Transcriber
from asr_server.text import separator
from asr_server.transcript import Options, Priority, Segment, seconds, text_of
from asr_server.window import FRAMES_PER_SECOND, Samples, Window
from asr_server.worker.messages import Job, Outcome

# A long turn goes in pieces, so that little is left to do at its end. From half this length a
# piece ends at any pause; failing one, at the quietest moment of its last seconds.
LONGEST_PIECE_SECONDS, LAST_SECONDS = 24, 3
PAUSE_FRAMES = 6
LONGEST_BREATH_SECONDS = 1.0  # between two turns, which hold their own padding
MOST_PIECES_WAITING = 4  # past this, `hear` holds up a client that sends faster than we work
FIRST_DRAFT_SECONDS, DRAFT_EVERY_SECONDS = 2.0, 1.0  # of speech

Model = Callable[[], tuple[Transcriber, Options]]  # asked each time: a session can change


@dataclass
class Thread:
    """Joins a connection's turns: a pause for breath parts a sentence, whose start still helps."""

    piece: asyncio.Task[Outcome] | None = None  # the latest
    end: int = 0  # its last frame

    def before(self, audio: Window) -> asyncio.Task[Outcome] | None:
        pause = (int(audio.positions[0]) - self.end) / FRAMES_PER_SECOND
        return self.piece if pause <= LONGEST_BREATH_SECONDS else None


class Turn:
    def __init__(self, model: Model, language: str | None, thread: Thread) -> None:
        """`language` is that of earlier turns. It stands unless this one is surely in another."""
        self._model = model
        self._thread = thread
        self.language = language
        self._open: Window | None = None  # the piece that is still growing
        self._pieces: deque[asyncio.Task[Outcome]] = deque()
        self._drafted = 0.0  # seconds of speech that the open piece's last draft heard
        self._changed, self._room = asyncio.Event(), asyncio.Event()
        self._ended = False
        self._failure: AsrError | None = None
        self.samples = 0
        self.text = ""  # all the deltas so far
        self.outcome = Outcome()

    async def hear(self, audio: Window) -> None:
        self.samples += len(audio.samples)
        transcriber, _ = self._model()
        if seconds(self.samples) > transcriber.limits.seconds:
            self.fail(TooLarge("The turn is too long. Commit sooner, or raise max_audio_seconds."))
        if self._failure:
            return
        self._open = piece = self._open + audio if self._open else audio
        longest = self._longest_frames()
        if len(piece) >= longest:
            earliest = longest - round(LAST_SECONDS * FRAMES_PER_SECOND)
            self._close_piece(piece.best_cut(earliest, longest, ideal=longest))
        elif len(piece) >= longest // 2 and piece.probabilities[-PAUSE_FRAMES:].max() < 0.3:
            self._close_piece(len(piece) - PAUSE_FRAMES // 2)
        self._changed.set()
        while len(self._pieces) > MOST_PIECES_WAITING:
            self._room.clear()
            await self._room.wait()

    def end(self) -> None:
        if self._open:
            self._close_piece(len(self._open))
        self._ended = True
        self._changed.set()

    def abandon(self, cause: AsrError) -> None:
        self.fail(cause)
        self.end()

    async def deltas(self) -> AsyncGenerator[str]:
        """They add up to `text`. A failure is raised only once the turn has ended."""
        agreement, opens_piece = Agreement(), True
        while self._pieces or not self._ended:
            self._changed.clear()
            new, closes_piece = "", bool(self._pieces)
            if closes_piece:
                new, agreement = agreement.finish(await self._next_piece()), Agreement()
            elif guess := await self._draft():
                new = agreement.confirm(guess)
            elif not self._pieces and not self._ended:
                await self._changed.wait()
            if new:
                new = separator(self.text, new) + new if opens_piece else new
                self.text += new
                yield new
            opens_piece = closes_piece or (opens_piece and not new)
        if self._failure:
            raise self._failure

    async def _next_piece(self) -> str:
        piece = self._pieces[0]
        await asyncio.wait([piece])
        if self._failure:
            return ""
        self._pieces.popleft()
        self._room.set()
        try:
            outcome = piece.result()
        except AsrError as error:
            self.fail(error)
            return ""
        self.outcome += outcome
        return text_of(outcome.segments)

    async def _draft(self) -> str:
        """A guess at the open piece, if one is due and the model has time for it."""
        if not self._open:
            return ""
        # Only audio that is sure to stay in this piece.
        audio = self._open[: self._longest_frames() - round(LAST_SECONDS * FRAMES_PER_SECOND)]
        due = max(FIRST_DRAFT_SECONDS, self._drafted + DRAFT_EVERY_SECONDS)
        transcriber, _ = self._model()
        if audio.speech_seconds < due or not transcriber.has_time_for_draft():
            return ""
        self._drafted = audio.speech_seconds
        with transcriber.counted(Priority.DRAFT):
            guess = self._start(audio, Priority.DRAFT)
            guess.add_done_callback(lambda _: self._changed.set())
            try:
                while not (guess.done() or self._pieces or self._ended):
                    self._changed.clear()
                    await self._changed.wait()
            finally:
                guess.cancel()  # the real thing has come
        if guess.done():
            with suppress(AsrError):
                return text_of(guess.result().segments)
        return ""

    def _close_piece(self, frames: int) -> None:
        assert self._open
        audio, self._open = self._open[:frames], self._open[frames:]
        self._pieces.append(self._start(audio, Priority.LIVE))
        self._thread.piece, self._thread.end = self._pieces[-1], int(audio.positions[-1])
        self._drafted = 0

    def _start(self, audio: Window, priority: Priority) -> asyncio.Task[Outcome]:
        transcriber, options = self._model()
        options, before = replace(options, priority=priority), self._thread.before(audio)
        return asyncio.create_task(self._transcribe(audio.samples, before, transcriber, options))

    async def _transcribe(
        self,
        samples: Samples,
        before: asyncio.Task[Outcome] | None,
        transcriber: Transcriber,
        options: Options,
    ) -> Outcome:
        # Not in the pool that reads files, whose queue may be long.
        windows = await asyncio.to_thread(
            speech_windows, samples, transcriber.capabilities.window_seconds, options.detection
        )
        outcome, follows = Outcome(), await _last_said(before)
        for window in windows:
            job = Job(
                (window,), options, self.language, follows=None if outcome.segments else follows
            )
            found = await transcriber.worker.run(job, self)
            if found.segments and window.speech_seconds >= 1.5 * FIRST_DRAFT_SECONDS:
                self.language = found.segments[-1].language
            outcome += found
        if options.priority is Priority.LIVE:
            transcriber.audio_seconds += seconds(len(samples))
        return outcome

    def fail(self, cause: AsrError) -> None:
        """Free the worker of it, and ignore the rest of its audio."""
        self._failure, self._open = self._failure or cause, None
        while self._pieces:
            piece = self._pieces.pop()
            if not piece.cancel() and not piece.cancelled():
                piece.exception()  # or asyncio logs that nobody looked
        self._room.set()

    def _longest_frames(self) -> int:
        window = self._model()[0].capabilities.window_seconds
        return int(min(LONGEST_PIECE_SECONDS, window) * FRAMES_PER_SECOND)


async def _last_said(piece: asyncio.Task[Outcome] | None) -> Segment | None:
    """Only text that gave no cause for doubt is passed on."""
    if piece is None:
        return None
    await asyncio.wait([piece])
    if piece.cancelled() or piece.exception() or piece.result().warnings:
        return None
    return next(reversed(piece.result().segments), None)
