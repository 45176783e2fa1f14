"""Keep a recording's windows flowing to the worker, a bounded number at a time."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor

from asr_server.audio.recording import Recording
from asr_server.machine import usable_cores
from asr_server.transcript import Options
from asr_server.window import FRAME, Window
from asr_server.worker.messages import Job, Outcome
from asr_server.worker.replicas import Replicas

# The language is voted on by the first windows that hold this much speech.
VOTE_SECONDS, MOST_VOTERS = 45, 6

readers = ThreadPoolExecutor(max(2, usable_cores() // 2), thread_name_prefix="audio")


class Run:
    def __init__(
        self, recording: Recording, options: Options, worker: Replicas, share: Callable[[], int]
    ) -> None:
        """`share` tells how many jobs this recording may have in flight just now."""
        self._recording = recording
        self._options = options
        self._worker = worker
        self._share = share
        self._in_flight: dict[int, float] = {}  # seconds of audio, by job
        self._room = asyncio.Event()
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
                for job in self._jobs:
                    if job.done():
                        job.result()  # a failure ends the recording at once, whatever its turn
                if self._jobs and self._jobs[0].done():
                    yield self._jobs.popleft().result()
                else:
                    await self._changed.wait()
        finally:
            for task in (feeding, *self._jobs):
                task.cancel()
            closed = asyncio.wrap_future(readers.submit(self._recording.close))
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
        while (found := await loop.run_in_executor(readers, self._recording.read)) is not None:
            for window in found:
                yield window

    async def _submit(
        self, windows: list[Window], language: str | None
    ) -> asyncio.Future[str | None]:
        """Start a job once there is room, and return the future result of its vote."""
        while len(self._in_flight) >= self._share():
            self._room.clear()
            await self._room.wait()
        job = Job(tuple(windows), self._options, language, backlog=sum(self._in_flight.values()))
        self._in_flight[job.id] = job.seconds
        voted: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def on_vote(winner: str | None) -> None:
            if not voted.done():
                voted.set_result(winner)

        async def run() -> tuple[int, Outcome]:
            try:
                outcome = await self._worker.run(job, self, on_vote)
                return int(windows[-1].positions[0]) * FRAME, outcome
            finally:
                del self._in_flight[job.id]
                self._room.set()

        self._jobs.append(asyncio.create_task(run()))
        self._jobs[-1].add_done_callback(lambda _: self._changed.set())
        return voted
