"""One turn of live speech: audio goes in as it is spoken, and partial and final text comes out."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import AsyncGenerator, Callable
from typing import NamedTuple

from asr_server.audio.live import PAUSE_FRAMES
from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, Window
from asr_server.errors import AsrError, TooLarge
from asr_server.messages import Outcome
from asr_server.pipeline.edges import ends_in_number
from asr_server.pipeline.pieces import PieceTranscriber, discard
from asr_server.text.numbers import LONGEST_PAUSE_SECONDS
from asr_server.transcript import Span, seconds

# A long turn is cut into pieces, so that little is left to do at its end. From the shortest length
# a piece ends at any pause. If there is none, it ends at the quietest moment of its last seconds.
SHORTEST_PIECE_SECONDS, LONGEST_PIECE_SECONDS, LAST_SECONDS = 12, 24, 3
CUTTING_FRAMES, CUTTING_PROBABILITY = 6, 0.3  # of a pause at which a piece may end
MOST_PIECES_WAITING = 4  # past this, `hear` holds up a client that sends faster than we work
CROWDED_PAUSE_FRAMES = 10  # before a draft, on a busy model. Most shorter pauses end no turn
PARTIAL_EVERY_SECONDS = 0.45  # of speech


class Piece(NamedTuple):
    audio: Window
    final: asyncio.Task[Outcome]

    @property
    def span(self) -> Span:
        return _span(self.audio)


class Result(NamedTuple):
    """A piece's text. A partial one is replaced by the next result."""

    outcome: Outcome
    span: Span  # of the piece's audio, in the session
    is_final: bool = False
    ends_turn: bool = False


class Turn:
    """At each pause, the open piece is decoded as a draft. If no speech follows, that is final."""

    def __init__(self, transcriber: Callable[[], PieceTranscriber], partials: bool = True) -> None:
        """`transcriber` is called for each piece, because a session's settings can change."""
        self._transcriber, self._partials = transcriber, partials
        self._open: Window | None = None  # the piece that is still growing
        self._pieces: deque[Piece] = deque()
        self._shortest_frames = 0  # of the open piece, where it was reopened
        self._partial_seconds = 0.0  # of speech, in the open piece's last partial result
        self._shown: Piece | None = None  # the last draft that was given out as a partial result
        self._changed, self._room = asyncio.Event(), asyncio.Event()
        self._ended = False
        self._failure: AsrError | None = None
        self.draft: Piece | None = None
        self.last_piece: Piece | None = None
        self.id = uuid.uuid4().hex[:24]
        self.previous_id: str | None = None
        self.committed_at: float | None = None  # by time.perf_counter
        self.samples = 0

    @property
    def waits_for_model(self) -> bool:
        return any(not piece.final.done() for piece in self._pieces)

    async def hear(self, audio: Window, quiet: float | None = None) -> None:
        """`quiet` is the probability of speech below which there is a pause.

        With none, there are no drafts, since all audio up to the turn's end is to be decoded.
        """
        self.samples += len(audio.samples)
        if seconds(self.samples) > self._transcriber().model.limits.seconds:
            self.fail(TooLarge("The turn is too long. Commit sooner, or raise max_audio_seconds."))
        if self._failure:
            return
        if self.draft and audio.probabilities.max() >= (quiet or 0):
            self._go_on_from(self.draft)
        self._open = self._open + audio if self._open else audio
        if not self.draft or len(self._open) >= 2 * self._longest_frames():
            self._cut_or_draft(self._open, quiet)
        self._changed.set()
        while len(self._pieces) > MOST_PIECES_WAITING:
            self._room.clear()
            await self._room.wait()

    def drop_draft(self) -> None:
        if self.draft:
            discard(self.draft.final)
        self.draft = None

    def commit(self, previous_id: str | None) -> None:
        self.previous_id, self.committed_at = previous_id, time.perf_counter()

    def end(self) -> None:
        if self._open and (draft := self.draft):
            self._close(Piece(draft.audio, self._transcriber().confirm(*draft, self._open)))
        elif self._open:
            self._close(self._start(self._open))
        self._open, self._ended = None, True
        self._changed.set()

    def fail(self, cause: AsrError) -> None:
        """Cancel the turn's work, and ignore the rest of its audio."""
        self._failure, self._open = self._failure or cause, None
        self.drop_draft()
        while self._pieces:
            discard(self._pieces.pop().final)
        self._room.set()

    def abandon(self, cause: AsrError) -> None:
        self.fail(cause)
        self.end()

    async def results(self) -> AsyncGenerator[Result]:
        """A failure is raised only once the turn has ended."""
        while self._pieces or not self._ended:
            self._changed.clear()
            if self._pieces and await self._reopened():
                continue
            if result := self._final() if self._pieces else await self._partial():
                yield result
            elif not self._pieces and not self._ended:
                await self._changed.wait()
        if self._failure:
            raise self._failure

    def _cut_or_draft(self, audio: Window, quiet: float | None) -> None:
        self.drop_draft()
        longest = self._longest_frames()
        if len(audio) >= longest:
            cut = audio.best_cut(self._sure_frames(), longest, ideal=longest)
            self._close(self._start(audio[:cut]))
        elif quiet is None and self._may_cut(audio, len(audio)):
            self._close(self._start(audio[: -CUTTING_FRAMES // 2]))
        elif quiet and audio.probabilities[-self._pause_frames() :].max() < quiet:
            self.draft = self._start(audio)
            self.draft.final.add_done_callback(lambda _: self._changed.set())

    def _go_on_from(self, draft: Piece) -> None:
        """Speech has followed a pause. A long draft is kept as a piece."""
        if self._open and self._may_cut(self._open, len(draft.audio)):
            self._close(draft)
        self.drop_draft()

    def _may_cut(self, audio: Window, frames: int) -> bool:
        """Whether the audio ends in a pause, and that many frames are enough for a piece."""
        shortest = min(SHORTEST_PIECE_SECONDS * FRAMES_PER_SECOND, self._longest_frames() // 2)
        is_pause = audio.probabilities[-CUTTING_FRAMES:-1].max(initial=0) < CUTTING_PROBABILITY
        return bool(is_pause) and frames >= max(shortest, self._shortest_frames)

    async def _reopened(self) -> bool:
        """Wait for the next piece's final text. If that ends in a number, which may go on after
        the cut, join the piece to the audio that follows."""
        audio, final = self._pieces[0]
        await asyncio.wait([final])
        if self._failure or final.exception() or not ends_in_number(final.result().segments):
            return bool(self._failure)
        if len(self._pieces) > 1 and len(audio) < self._longest_frames():
            self._pieces.popleft()
            discard(self._pieces[0].final)
            self._pieces[0] = self._start(audio + self._pieces[0].audio)
            if len(self._pieces) == 1:
                self._keep(self._pieces[0])
        elif len(self._pieces) == 1 and not self._ended and len(audio) < self._sure_frames():
            self._pieces.pop()
            self.drop_draft()
            self._open = audio + self._open if self._open else audio
            self._shortest_frames = len(audio) + round(LONGEST_PAUSE_SECONDS * FRAMES_PER_SECOND)
        else:
            return False
        self._room.set()
        return True

    def _final(self) -> Result | None:
        audio, final = self._pieces.popleft()
        self._room.set()
        try:
            outcome = final.result()
        except AsrError as error:
            self.fail(error)
            return None
        self._transcriber().model.audio_seconds += audio.seconds
        return Result(outcome, _span(audio), True, self._ended and not self._pieces)

    async def _partial(self) -> Result | None:
        """A decoding of the open piece so far, if that is due and the model has time for it."""
        if not self._open or not self._partials:
            return None
        if draft := self.draft:
            if draft is self._shown or not draft.final.done():
                return None
            self._shown, self._partial_seconds = draft, draft.audio.speech_seconds
            return _partial_result(*draft)
        audio, transcriber = self._open[: self._sure_frames()], self._transcriber()
        is_due = audio.speech_seconds >= self._partial_seconds + PARTIAL_EVERY_SECONDS
        # At the start of a pause it would only delay the draft.
        if not (is_due and self._open.is_speech[-1] and transcriber.model.has_time_for_partial()):
            return None
        self._partial_seconds = audio.speech_seconds
        partial = transcriber.start_partial(audio)
        partial.add_done_callback(lambda _: self._changed.set())
        try:
            while not (partial.done() or self._pieces or self._ended):
                self._changed.clear()
                await self._changed.wait()
        finally:
            partial.cancel()  # the piece has closed, so its final text is on the way
        self._changed.set()  # a draft may have ended meanwhile
        return _partial_result(audio, partial) if partial.done() else None

    def _start(self, audio: Window) -> Piece:
        return Piece(audio, self._transcriber().start_final(audio))

    def _close(self, piece: Piece) -> None:
        """Make a piece of the start of the open audio."""
        assert self._open
        self._open, self.draft = self._open[len(piece.audio) :], None
        self._pieces.append(piece)
        self._keep(piece)
        self._partial_seconds = self._shortest_frames = 0

    def _keep(self, piece: Piece) -> None:
        self.last_piece = piece
        self._transcriber().keep(*piece)

    def _pause_frames(self) -> int:
        return CROWDED_PAUSE_FRAMES if self._transcriber().model.is_crowded else PAUSE_FRAMES

    def _sure_frames(self) -> int:
        """So many of the open piece's frames are sure to stay in it."""
        return self._longest_frames() - round(LAST_SECONDS * FRAMES_PER_SECOND)

    def _longest_frames(self) -> int:
        window = self._transcriber().model.capabilities.window_seconds
        return int(min(LONGEST_PIECE_SECONDS, window) * FRAMES_PER_SECOND)


def _span(audio: Window) -> Span:
    return Span(int(audio.positions[0]) * FRAME, (int(audio.positions[-1]) + 1) * FRAME)


def _partial_result(audio: Window, task: asyncio.Task[Outcome]) -> Result | None:
    if isinstance(task.exception(), AsrError) or not task.result().segments:
        return None
    return Result(task.result(), _span(audio))
