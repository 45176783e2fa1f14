"""One turn of live speech: audio goes in as it is spoken, and text comes out, never retracted."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import NamedTuple

from asr_server.audio.window import FRAMES_PER_SECOND, Window
from asr_server.errors import AsrError, TooLarge
from asr_server.messages import Outcome
from asr_server.pipeline.agreement import LocalAgreement
from asr_server.pipeline.edges import ends_in_number
from asr_server.pipeline.excerpt import Excerpt, excerpt
from asr_server.pipeline.pieces import PieceTranscriber
from asr_server.text.numbers import LONGEST_PAUSE_SECONDS
from asr_server.transcript import Segment, seconds, text_of

# A long turn is cut into pieces, so that little is left to do at its end. From half this length
# a piece ends at any pause. If there is none, it ends at the quietest moment of its last seconds.
LONGEST_PIECE_SECONDS, LAST_SECONDS = 24, 3
PAUSE_FRAMES, PAUSE_PROBABILITY = 6, 0.3
MOST_PIECES_WAITING = 4  # past this, `hear` holds up a client that sends faster than we work
FIRST_PARTIAL_SECONDS, PARTIAL_EVERY_SECONDS = 2.0, 1.0  # of speech


class _Piece(NamedTuple):
    audio: Window
    final: asyncio.Task[Outcome]


class Turn:
    def __init__(self, transcriber: Callable[[], PieceTranscriber], partials: bool = True) -> None:
        """`transcriber` is called for each piece, because a session's settings can change."""
        self._transcriber, self._partials = transcriber, partials
        self._open: Window | None = None  # the piece that is still growing
        self._pieces: deque[_Piece] = deque()
        self._shortest_frames = 0  # of the open piece, where it was reopened
        self._partial_seconds = 0.0  # of speech, in the open piece's last partial result
        self._changed, self._room = asyncio.Event(), asyncio.Event()
        self._ended = False
        self._failure: AsrError | None = None
        self.id = uuid.uuid4().hex[:24]
        self.previous_id: str | None = None
        self.committed_at: float | None = None  # by time.perf_counter
        self.samples = 0
        self.text = ""  # all the deltas so far
        self.transcript = Excerpt()  # of the finished pieces, with any words that came too late
        self.outcome = Outcome()

    @property
    def waits_for_model(self) -> bool:
        return any(not piece.final.done() for piece in self._pieces)

    async def hear(self, audio: Window) -> None:
        self.samples += len(audio.samples)
        if seconds(self.samples) > self._transcriber().model.limits.seconds:
            self.fail(TooLarge("The turn is too long. Commit sooner, or raise max_audio_seconds."))
        if self._failure:
            return
        self._open = piece = self._open + audio if self._open else audio
        longest = self._longest_frames()
        pausing = piece.probabilities[-PAUSE_FRAMES:].max() < PAUSE_PROBABILITY
        if len(piece) >= longest:
            self._close_piece(piece.best_cut(self._sure_frames(), longest, ideal=longest))
        elif len(piece) >= max(longest // 2, self._shortest_frames) and pausing:
            self._close_piece(len(piece) - PAUSE_FRAMES // 2)
        self._changed.set()
        while len(self._pieces) > MOST_PIECES_WAITING:
            self._room.clear()
            await self._room.wait()

    def commit(self, previous_id: str | None) -> None:
        self.previous_id, self.committed_at = previous_id, time.perf_counter()

    def end(self) -> None:
        if self._open:
            self._close_piece(len(self._open))
        self._ended = True
        self._changed.set()

    def fail(self, cause: AsrError) -> None:
        """Cancel the turn's work, and ignore the rest of its audio."""
        self._failure, self._open = self._failure or cause, None
        while self._pieces:
            _discard(self._pieces.pop().final)
        self._room.set()

    def abandon(self, cause: AsrError) -> None:
        self.fail(cause)
        self.end()

    async def deltas(self) -> AsyncGenerator[Excerpt]:
        """They add up to `text`. A failure is raised only once the turn has ended."""
        agreement, sent = LocalAgreement(), Excerpt()  # of the current piece
        while self._pieces or not self._ended:
            self._changed.clear()
            new, opens_piece = Excerpt(), not sent.text
            if self._pieces and await self._reopened():
                continue
            if self._pieces:
                new = self._finish_piece(agreement, sent)
                agreement, sent = LocalAgreement(), Excerpt()
            elif partial := await self._partial():
                agreed = agreement.confirm(text_of(partial), partial[-1].language)
                new = excerpt(partial, agreed, agreement.unconfirmed)
                sent += new
            elif not self._pieces and not self._ended:
                await self._changed.wait()
            if new.text:
                new = new.after(self.text) if opens_piece else new
                self.text += new.text
                yield new
        if self._failure:
            raise self._failure

    async def _reopened(self) -> bool:
        """Wait for the next piece's final text. If that ends in a number, which may go on after
        the cut, join the piece to the audio that follows."""
        audio, final = self._pieces[0]
        await asyncio.wait([final])
        if self._failure or final.exception() or not ends_in_number(final.result().segments):
            return bool(self._failure)
        if len(self._pieces) > 1 and len(audio) < self._longest_frames():
            self._pieces.popleft()
            _discard(self._pieces[0].final)
            self._pieces[0] = self._start(audio + self._pieces[0].audio)
        elif len(self._pieces) == 1 and not self._ended and len(audio) < self._sure_frames():
            self._pieces.pop()
            self._open = audio + self._open if self._open else audio
            self._shortest_frames = len(audio) + round(LONGEST_PAUSE_SECONDS * FRAMES_PER_SECOND)
        else:
            return False
        self._room.set()
        return True

    def _finish_piece(self, agreement: LocalAgreement, sent: Excerpt) -> Excerpt:
        """What the next piece's final text adds to the words that were sent."""
        audio, final = self._pieces.popleft()
        self._room.set()
        try:
            outcome = final.result()
        except AsrError as error:
            self.fail(error)
            return Excerpt()
        self.outcome += outcome
        self._transcriber().model.audio_seconds += audio.seconds
        segments, text = outcome.segments, text_of(outcome.segments)
        new = excerpt(segments, agreement.finish(text))
        whole = sent + new
        if late := agreement.too_late(text):
            whole = excerpt(segments, text)
            times = f"{seconds(segments[0].start):.1f}-{seconds(segments[-1].end):.1f} s"
            warning = f"Words in {times} were found too late to be sent in their place: "
            self.outcome += Outcome((), (warning + " ... ".join(late),))
        self.transcript += whole.after(self.transcript.text)
        return new

    async def _partial(self) -> tuple[Segment, ...]:
        """A decoding of the open piece so far, if that is due and the model has time for it."""
        if not self._open or not self._partials:
            return ()
        audio = self._open[: self._sure_frames()]
        due = max(FIRST_PARTIAL_SECONDS, self._partial_seconds + PARTIAL_EVERY_SECONDS)
        transcriber = self._transcriber()
        if audio.speech_seconds < due or not transcriber.model.has_time_for_partial():
            return ()
        self._partial_seconds = audio.speech_seconds
        partial = transcriber.start_partial(audio)
        partial.add_done_callback(lambda _: self._changed.set())
        try:
            while not (partial.done() or self._pieces or self._ended):
                self._changed.clear()
                await self._changed.wait()
        finally:
            partial.cancel()  # the piece has closed, so its final text is on the way
        if partial.done():
            with suppress(AsrError):
                return partial.result().segments
        return ()

    def _close_piece(self, frames: int) -> None:
        assert self._open
        audio, self._open = self._open[:frames], self._open[frames:]
        self._pieces.append(self._start(audio))
        self._partial_seconds = self._shortest_frames = 0

    def _start(self, audio: Window) -> _Piece:
        return _Piece(audio, self._transcriber().start_final(audio))

    def _sure_frames(self) -> int:
        """So many of the open piece's frames are sure to stay in it."""
        return self._longest_frames() - round(LAST_SECONDS * FRAMES_PER_SECOND)

    def _longest_frames(self) -> int:
        window = self._transcriber().model.capabilities.window_seconds
        return int(min(LONGEST_PIECE_SECONDS, window) * FRAMES_PER_SECOND)


def _discard(task: asyncio.Task[Outcome]) -> None:
    if not task.cancel() and not task.cancelled():
        task.exception()  # or asyncio logs that the exception was never retrieved
