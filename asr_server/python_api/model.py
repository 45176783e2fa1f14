"""A model for plain programs. It has an event loop of its own, so a notebook's is no obstacle."""

import asyncio
import os
import weakref
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, Self

from asr_server.python_api.async_model import AsyncModel, load_async
from asr_server.python_api.loop import BackgroundLoop
from asr_server.python_api.results import Result, Segment
from asr_server.python_api.sources import Audio


def load(model: str | os.PathLike[str] | None = None, **settings: Any) -> "Model":
    """Fetch and start a model. `settings` are the server's, such as `device`, or `config`."""
    return Model(model, settings)


async def _held(
    name: str | os.PathLike[str] | None, settings: dict[str, Any]
) -> AsyncGenerator[AsyncModel]:
    async with load_async(name, **settings) as model:
        yield model
        await asyncio.Future()


class Model:
    """A loaded model. Any number of threads may use it at once."""

    def __init__(self, name: str | os.PathLike[str] | None, settings: dict[str, Any]) -> None:
        self._loop = BackgroundLoop()
        self._close = weakref.finalize(self, self._loop.close)
        # Closing the loop cancels this generator's task, which ends the model's process.
        self._holding = self._loop.iterate(_held(name, settings))
        try:
            self._model = next(self._holding)
        except BaseException:
            self.close()
            raise

    def transcribe(self, audio: Audio, *, sample_rate: int | None = None, **options: Any) -> Result:
        """Transcribe a path, bytes, a binary file, or an array with its `sample_rate`."""
        return self._loop.run(self._model.transcribe(audio, sample_rate=sample_rate, **options))

    def stream(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Segment]:
        """Segments as they are found. Warnings go to Python's `warnings`."""
        yield from self._loop.iterate(self._model.stream(audio, sample_rate=sample_rate, **options))

    def transcribe_many(
        self,
        recordings: Iterable[Audio],
        *,
        sample_rate: int | None = None,
        return_errors: bool = False,
        **options: Any,
    ) -> list[Any]:
        """A result for each, in order. With `return_errors`, a bad one gives its AsrError."""
        work = self._model.transcribe_many(
            recordings, sample_rate=sample_rate, return_errors=return_errors, **options
        )
        return self._loop.run(work)

    def close(self) -> None:
        """End the model's process. That also happens when the model is dropped, or Python exits."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
