"""A model for asyncio programs. Calls that run at the same time share its batches."""

import asyncio
import os
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import ExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, BinaryIO

from asr_server.errors import AsrError, EngineUnavailable, InvalidOption
from asr_server.options import Options
from asr_server.pool.pool import Pool
from asr_server.python_api.home import Home
from asr_server.python_api.keywords import known, options_in, voice_samples
from asr_server.python_api.results import Result, Segment, result_of, segment_of
from asr_server.python_api.sources import Audio, opened
from asr_server.settings import Settings, load_settings
from asr_server.transcriber import Transcriber


@asynccontextmanager
async def load_async(
    model: str | os.PathLike[str] | None = None, **settings: Any
) -> AsyncIterator["AsyncModel"]:
    """Fetch and start a model, for `async with`. It takes what `load` takes."""
    flags = known(settings, [*Settings.model_fields, "config"])
    file = flags.pop("config", None)
    flags |= {"model": os.fspath(model)} if model else {}
    flags |= {"models": [], "presets": {}}  # a server's other models would never be started
    pool = await asyncio.to_thread(Pool, load_settings(flags, Path(file) if file else None))
    loaded = AsyncModel(pool)
    try:
        served = await asyncio.to_thread(pool.find, "")
        await pool.start_only(served)
        yield loaded
    finally:
        loaded._is_closed = True
        if loaded._home.is_here:
            await pool.close()


class AsyncModel:
    def __init__(self, pool: Pool) -> None:
        self._home, self._is_closed = Home(), False
        self._transcriber = Transcriber(pool, waits=True, is_trusting=True)

    async def transcribe(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Any
    ) -> Result:
        async with self._opened(audio, sample_rate, options) as given:
            return result_of(await self._transcriber.transcribe(*given))

    async def stream(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Any
    ) -> AsyncGenerator[Segment]:
        """Segments as they are found. Warnings go to Python's `warnings`."""
        async with (
            self._opened(audio, sample_rate, options) as given,
            aclosing(self._transcriber.stream(*given)) as parts,
        ):
            async for part in parts:
                for warning in part.warnings:
                    warnings.warn(warning, stacklevel=2)
                for segment in part.segments:
                    yield segment_of(segment)
                    self._home.require()

    async def transcribe_many(
        self,
        recordings: Iterable[Audio],
        *,
        sample_rate: int | None = None,
        return_errors: bool = False,
        **options: Any,
    ) -> list[Any]:
        """A result for each, in order. With `return_errors`, a bad one gives its AsrError."""
        self._home.require()
        if isinstance(recordings, str | bytes | os.PathLike):
            raise InvalidOption("transcribe_many takes a list of recordings.", "recordings")
        options["known_speaker_references"] = await asyncio.to_thread(voice_samples, options)
        numbered, results = enumerate(recordings), dict[int, Result | AsrError]()

        async def lane() -> None:
            for number, audio in numbered:
                try:
                    results[number] = await self.transcribe(
                        audio, sample_rate=sample_rate, **options
                    )
                except AsrError as error:
                    error.add_note(f"In recording {number}, counted from 0.")
                    if not return_errors:
                        raise
                    results[number] = error

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._transcriber.pool.find("").slots):
                    group.create_task(lane())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [results[number] for number in range(len(results))]

    @asynccontextmanager
    async def _opened(
        self, audio: Audio, sample_rate: int | None, keywords: dict[str, Any]
    ) -> AsyncIterator[tuple[BinaryIO, Options]]:
        self._home.require()
        if self._is_closed:
            raise EngineUnavailable("The model has been closed. Load it again.")
        options = await asyncio.to_thread(options_in, keywords)
        with ExitStack() as held:
            yield await asyncio.to_thread(held.enter_context, opened(audio, sample_rate)), options
