"""A model for asyncio programs. Calls that run at the same time share its batches."""

import asyncio
import os
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import ExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Unpack

from asr_server.errors import AsrError, EngineUnavailable, InvalidOption
from asr_server.pipeline import recording
from asr_server.pool.pool import Pool
from asr_server.python_api.home import Home
from asr_server.python_api.options import Options, known
from asr_server.python_api.results import Result, Segment, result_of, segment_of
from asr_server.python_api.sources import Audio, opened
from asr_server.request import Request, data_url
from asr_server.settings import Settings, load_settings
from asr_server.transcript import Transcript, merged


@asynccontextmanager
async def load_async(
    model: str | os.PathLike[str] | None = None, **settings: Any
) -> AsyncIterator["AsyncModel"]:
    """For `async with`. It takes what `load` takes."""
    flags = known(settings, Settings.model_fields | {"config": None})
    file = flags.pop("config", None)
    flags |= {"model": os.fspath(model)} if model else {}
    flags |= {"models": [], "presets": {}}  # a server's other models would never be started
    pool = await asyncio.to_thread(Pool, load_settings(flags, Path(file) if file else None))
    loaded = AsyncModel(pool)
    try:
        served = await asyncio.to_thread(pool.find, "")
        await served.start()
        pool.load_on_demand()
        yield loaded
    finally:
        loaded._is_closed = True
        if loaded._home.is_here:
            await pool.close()


class AsyncModel:
    def __init__(self, pool: Pool) -> None:
        self._home, self._pool, self._is_closed = Home(), pool, False

    async def transcribe(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Unpack[Options]
    ) -> Result:
        async with aclosing(self._parts(audio, sample_rate, options, False)) as parts:
            return result_of(merged([part async for part in parts]))

    async def stream(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Segment]:
        """Segments as they are found. Warnings go to Python's `warnings`."""
        async with aclosing(self._parts(audio, sample_rate, options, True)) as parts:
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
        **options: Unpack[Options],
    ) -> list[Any]:
        """A result for each, in order. With `return_errors`, a bad one gives its AsrError."""
        self._home.require()
        if isinstance(recordings, str | bytes | os.PathLike):
            raise InvalidOption("transcribe_many takes a list of recordings.", "recordings")
        options["known_speaker_references"] = await asyncio.to_thread(_samples, options)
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
                for _ in range(self._pool.find("").slots):
                    group.create_task(lane())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [results[number] for number in range(len(results))]

    async def _parts(
        self, audio: Audio, sample_rate: int | None, options: Options, is_watched: bool
    ) -> AsyncGenerator[Transcript]:
        self._home.require()
        if self._is_closed:
            raise EngineUnavailable("The model has been closed. Load it again.")
        request, translate = await asyncio.to_thread(_request, options)
        model, resolved = await asyncio.to_thread(self._pool.resolve, request, translate)
        self._pool.trust_caller(model)
        await model.wait_until_available()
        with ExitStack() as held:
            file = await asyncio.to_thread(held.enter_context, opened(audio, sample_rate))
            async with aclosing(recording.stream(model, file, resolved, (), is_watched)) as parts:
                async for part in parts:
                    yield part


def _request(options: Options) -> tuple[Request, bool]:
    """And whether it is for a translation."""
    fields = known(options, Options.__annotations__)
    if (task := fields.pop("task", "transcribe")) not in ("transcribe", "translate"):
        raise InvalidOption('task must be "transcribe" or "translate".', "task")
    if isinstance(fields.get("hotwords"), str):
        fields["hotwords"] = [fields["hotwords"]]
    if references := list(map(data_url, _samples(options))):
        fields = {"diarize": True} | fields | {"known_speaker_references": references}
    untimed = {} if fields.get("word_timestamps", True) else {"timestamp_granularities": ["window"]}
    return Request.parse(
        fields | untimed | {"response_format": "verbose_json"}
    ), task == "translate"


def _samples(options: Options) -> list[bytes]:
    found = []
    for reference in options.get("known_speaker_references") or ():
        with opened(reference) as file:
            file.seek(0)
            found.append(file.read())
    return found
