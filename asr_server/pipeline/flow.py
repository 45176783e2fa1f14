"""Keep a recording's windows flowing to the worker, a bounded number at a time."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from asr_server.audio.recording import Recording
from asr_server.audio.window import FRAME, Window
from asr_server.diarization.snippets import SpeakerModel
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Options
from asr_server.pipeline.poll import Poll
from asr_server.pool.model import SupportsWork

# The language is voted on by the first windows that hold this much speech.
VOTE_SECONDS, MOST_VOTERS = 45, 6


# Gives the model that is to find a window's snippets, or None if they are not needed.
SpeakerModelFor = Callable[[Window], Awaitable[SpeakerModel | None]]


class Origin(NamedTuple):
    """Where a window came from. Its samples are not kept while it waits for earlier windows."""

    start: int  # no later window starts before this sample
    channel: int | None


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
        self._room = asyncio.Event()
        self._items: deque[asyncio.Task[list[tuple[Origin, Outcome]]]] = deque()  # in time order
        self._changed = asyncio.Event()

    async def outcomes(self) -> AsyncGenerator[tuple[Origin, Outcome]]:
        """Each window's outcome, in the recording's order.

        Closing this, or an error in it, ends all of the recording's work.
        """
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
                    for pair in self._items.popleft().result():
                        self._poll.ballots.update(pair[1].ballot)
                        yield pair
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
        while (found := await loop.run_in_executor(self._reader, self._recording.read)) is not None:
            for window in found:
                yield window

    async def _submit(
        self, windows: list[Window], language: str | None
    ) -> asyncio.Future[str | None]:
        """Start an item once there is room, and return the future result of its vote."""
        speaker_model = await self._speaker_model(windows[0])
        while len(self._in_flight) >= self._lease.share:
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
        voted: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def on_vote(winner: str | None) -> None:
            if not voted.done():
                voted.set_result(winner)

        async def run() -> list[tuple[Origin, Outcome]]:
            try:
                origins = [Origin(int(w.positions[0]) * FRAME, w.channel) for w in windows]
                return list(zip(origins, await self._lease.run(item, on_vote), strict=True))
            finally:
                del self._in_flight[item.id]
                self._room.set()

        self._items.append(asyncio.create_task(run()))
        self._items[-1].add_done_callback(lambda _: self._changed.set())
        return voted
