"""Keep a recording's windows flowing to the worker, a bounded number at a time."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import replace
from typing import NamedTuple

from asr_server.audio.recording import Recording
from asr_server.audio.window import FRAME, Window
from asr_server.diarization.snippets import SpeakerModel
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Options
from asr_server.pipeline import edges
from asr_server.pipeline.poll import Poll
from asr_server.pool.model import SupportsWork

# The language is voted on by the first windows that hold this much speech.
VOTE_SECONDS, MOST_VOTERS = 45, 6


# Gives the model that is to find a window's snippets, or None if they are not needed.
SpeakerModelFor = Callable[[Window], Awaitable[SpeakerModel | None]]


class Origin(NamedTuple):
    """Where a window came from."""

    start: int  # no later window starts before this sample
    channel: int | None


class _Finished(NamedTuple):
    origin: Origin
    outcome: Outcome
    window: Window | None  # its samples are kept only where a number may cross one of its edges


class Flow:
    """One pass over a recording: reads its windows, and sends them to a worker."""

    def __init__(
        self,
        recording: Recording,
        options: Options,
        lease: SupportsWork,
        is_watched: bool = False,
        speaker_model_for: SpeakerModelFor | None = None,
        transcribe: bool = True,
        poll: Poll | None = None,
    ) -> None:
        """If someone watches the text arrive, the first window goes ahead at the others' cost.

        `poll` is given each window's ballot, and the first windows' vote if it has no language.
        """
        self._poll = poll or Poll()
        self._speaker_model_for, self._transcribe = speaker_model_for, transcribe
        self._is_watched = is_watched
        self._recording = recording
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="audio")
        # They travel with every item, and the worker needs neither of these.
        self._options = replace(options, known_speaker_references=(), replacements=())
        self._lease = lease
        self._in_flight: dict[int, float] = {}  # seconds of audio, by item
        self._unheard: set[int] = set()  # of those, the ones that the model has not yet encoded
        self._room = asyncio.Event()
        self._items: deque[asyncio.Task[list[_Finished]]] = deque()  # in time order
        self._changed = asyncio.Event()

    async def outcomes(self) -> AsyncGenerator[tuple[Origin, Outcome]]:
        """Each window's outcome, in the recording's order.

        Closing this, or an error in it, ends all of the recording's work.
        """
        held: _Finished | None = None  # it ends in a number, which the next window may continue
        async with aclosing(self._in_order()) as finished:
            async for one in finished:
                self._poll.ballots.update(one.outcome.ballot)
                *ready, last = await self._with_whole_numbers(held, one) if held else [one]
                held = last if edges.ends_in_number(last.outcome.segments) else None
                for each in ready if held else [*ready, last]:
                    yield each.origin, each.outcome
        if held:
            yield held.origin, held.outcome

    async def _with_whole_numbers(self, first: _Finished, second: _Finished) -> list[_Finished]:
        """The two as they are, or their audio transcribed again if a number may have been cut."""
        if not (
            first.window
            and second.window
            and edges.opens_with_number(second.outcome.segments)
            and edges.goes_on(first.window, second.window)
        ):
            return [first, second]
        windows = edges.cut_elsewhere(
            first.window, second.window, self._recording.window_seconds, self._options.detection
        )
        speaker_model = await self._speaker_model(first.window)
        item = WorkItem(
            tuple(windows), self._options, self._poll.chosen, speaker_model=speaker_model
        )
        outcomes = await self._lease.run(item, lambda winner: None)
        # Another channel's next window may start as early as the second one did.
        starts = (min(int(window.positions[0]) * FRAME, second.origin.start) for window in windows)
        return [
            _Finished(Origin(start, window.channel), outcome, window)
            for start, outcome, window in zip(starts, outcomes, windows, strict=True)
        ]

    async def _in_order(self) -> AsyncGenerator[_Finished]:
        feeding = asyncio.create_task(self._feed())
        feeding.add_done_callback(lambda _: self._changed.set())
        try:
            while True:
                self._changed.clear()
                if feeding.done():
                    feeding.result()
                    if not self._items:
                        return
                for item in self._items:
                    if item.done():
                        item.result()  # any failure ends the recording at once
                if self._items and self._items[0].done():
                    for one in self._items.popleft().result():
                        yield one
                else:
                    await self._changed.wait()
        finally:
            for task in (feeding, *self._items):
                task.cancel()
            self._recording.pace.stop()
            closed = asyncio.wrap_future(self._reader.submit(self._recording.close))
            self._reader.shutdown(wait=False)
            await asyncio.gather(
                feeding, *self._items, asyncio.shield(closed), return_exceptions=True
            )

    async def _feed(self) -> None:
        windows = self._windows()
        if self._transcribe and not self._options.languages and not self._poll.chosen:
            self._poll.chosen = await self._vote(windows)
        async for window in windows:
            if not self._transcribe and not await self._speaker_model(window):
                return
            await self._submit([window], self._poll.chosen)

    async def _speaker_model(self, window: Window) -> SpeakerModel | None:
        return await self._speaker_model_for(window) if self._speaker_model_for else None

    async def _vote(self, windows: AsyncIterator[Window]) -> str | None:
        voters = []
        async for window in windows:
            voters.append(window)
            if sum(w.speech_seconds for w in voters) >= VOTE_SECONDS or len(voters) == MOST_VOTERS:
                break
        return await (await self._submit(voters, None)) if voters else None

    async def _windows(self) -> AsyncIterator[Window]:
        loop = asyncio.get_running_loop()
        # The thread reads on until it has a window, since each return to the loop is a wait.
        batches = filter(None, iter(self._recording.read, None))
        while found := await loop.run_in_executor(self._reader, next, batches, None):
            for window in found:
                yield window

    def _has_room(self) -> bool:
        return len(self._in_flight) < self._lease.share and len(self._unheard) < self._lease.ahead

    async def _submit(
        self, windows: list[Window], language: str | None
    ) -> asyncio.Future[str | None]:
        """Start an item once there is room, and return the future result of its vote."""
        speaker_model = await self._speaker_model(windows[0])
        while not self._has_room():
            self._room.clear()
            await self._room.wait()
        bulk = not (self._is_watched or self._recording.is_read)
        backlog = sum(self._in_flight.values())
        item = WorkItem(
            tuple(windows),
            self._options,
            language,
            backlog,
            bulk=bulk,
            transcribe=self._transcribe,
            speaker_model=speaker_model,
        )
        self._in_flight[item.id] = item.seconds
        self._unheard.add(item.id)
        voted: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def on_vote(winner: str | None) -> None:
            self._unheard.discard(item.id)
            self._room.set()
            if not voted.done():
                voted.set_result(winner)

        async def run() -> list[_Finished]:
            try:
                return list(map(_finished, windows, await self._lease.run(item, on_vote)))
            finally:
                del self._in_flight[item.id]
                self._unheard.discard(item.id)
                self._room.set()

        self._items.append(asyncio.create_task(run()))
        self._items[-1].add_done_callback(lambda _: self._changed.set())
        return voted


def _finished(window: Window, outcome: Outcome) -> _Finished:
    is_needed = edges.ends_in_number(outcome.segments) or edges.opens_with_number(outcome.segments)
    origin = Origin(int(window.positions[0]) * FRAME, window.channel)
    return _Finished(origin, outcome, window if is_needed else None)
