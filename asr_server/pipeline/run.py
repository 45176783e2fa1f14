"""Keep a recording's windows flowing to the worker, a bounded number at a time."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from asr_server.audio.recording import Recording
from asr_server.machine import usable_cores
from asr_server.transcript import Options
from asr_server.window import FRAME, Window
from asr_server.worker.client import WorkerClient
from asr_server.worker.messages import Outcome

# The language is voted on by the first windows that hold this much speech.
VOTE_SECONDS, MOST_VOTERS = 45, 6

# A window is due this long after the one before it, for each second of audio. A new clip is
# thus due before the queued windows of long files, and those cannot be put off for ever.
PACE = 0.1

_readers = ThreadPoolExecutor(max(2, usable_cores() // 2), thread_name_prefix="audio")


class Run:
    def __init__(self, recording: Recording, options: Options, worker: WorkerClient) -> None:
        self._recording = recording
        self._options = options
        self._worker = worker
        self._room = asyncio.Semaphore(min(64, worker.ready.slots))
        self._seconds_in_flight = 0.0
        self._jobs: deque[asyncio.Task[tuple[int, Outcome]]] = deque()  # in the recording's order
        self._changed = asyncio.Event()

    async def outcomes(self) -> AsyncGenerator[tuple[int, Outcome]]:
        """Each job's outcome, with a sample before which no later job has anything.

        Closing this, or an error in it, ends all of the recording's work.
        """
        feeding = asyncio.create_task(self._feed())
        feeding.add_done_callback(lambda _: self._changed.set())
        try:
            while True:
                self._changed.clear()
                if feeding.done():
                    feeding.result()
                    if not self._jobs:
                        return
                if self._jobs and self._jobs[0].done():
                    yield self._jobs.popleft().result()
                else:
                    await self._changed.wait()
        finally:
            for task in (feeding, *self._jobs):
                task.cancel()
            closed = asyncio.wrap_future(_readers.submit(self._recording.close))
            await asyncio.gather(
                feeding, *self._jobs, asyncio.shield(closed), return_exceptions=True
            )

    async def _feed(self) -> None:
        windows = self._windows()
        language = None if self._options.languages else await self._vote(windows)
        async for window in windows:
            await self._submit([window], language)

    async def _vote(self, windows: AsyncIterator[Window]) -> str | None:
        voters = []
        async for window in windows:
            voters.append(window)
            if sum(w.speech_seconds for w in voters) >= VOTE_SECONDS or len(voters) == MOST_VOTERS:
                break
        return await (await self._submit(voters, None)) if voters else None

    async def _windows(self) -> AsyncIterator[Window]:
        loop = asyncio.get_running_loop()
        while (found := await loop.run_in_executor(_readers, self._recording.read)) is not None:
            for window in found:
                yield window

    async def _submit(
        self, windows: list[Window], language: str | None
    ) -> asyncio.Future[str | None]:
        """Start a job once there is room, and return the future result of its vote."""
        await self._room.acquire()
        length = sum(window.seconds for window in windows)
        self._seconds_in_flight += length
        due = time.monotonic() + PACE * self._seconds_in_flight
        voted: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def on_vote(winner: str | None) -> None:
            if not voted.done():
                voted.set_result(winner)

        def on_end(_: object) -> None:
            self._seconds_in_flight -= length
            self._room.release()
            self._changed.set()

        async def run() -> tuple[int, Outcome]:
            outcome = await self._worker.run(windows, self._options, language, due, on_vote)
            return int(windows[-1].positions[0]) * FRAME, outcome

        job = asyncio.create_task(run())
        job.add_done_callback(on_end)
        self._jobs.append(job)
        return voted
