"""A run on this machine, through the server's own pool and pipeline."""

import math
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import BinaryIO

from asr_server.batch.recipe import Identity
from asr_server.pipeline import recording
from asr_server.pool.pool import Pool
from asr_server.request import Request
from asr_server.settings import Settings
from asr_server.transcript import Options, Transcript, merged, seconds


class Local:
    def __init__(self, settings: Settings, name: str, translate: bool, fetch: bool) -> None:
        """Without `fetch`, a model that is not on disk stays away, and nothing counts as done."""
        self._settings, self._name, self._translate = settings, name, translate
        self._pool = pool = Pool(settings)
        self._model = pool.find(name, translate) if fetch or pool.is_at_hand(name) else None
        # The default limit guards a server against strangers.
        if self._model and "max_audio_seconds" not in settings.model_fields_set:
            self._model.limits = replace(self._model.limits, seconds=math.inf)

    def identity(self) -> Identity:
        if not self._model:
            return Identity("")
        target, checkpoint = self._pool.names.find(self._name), self._model.checkpoint
        chosen = self._settings.model_dump(
            include={"short_context", "int8_encoder"}, exclude_none=True
        )
        chosen |= {} if self._settings.check_coverage else {"check_coverage": False}
        extras = [target.preset.digest] if target.preset else []
        extras += [f"{name}={value}" for name, value in chosen.items()]
        return Identity(
            checkpoint.revision, checkpoint.earlier_revision, target.automatic, tuple(extras)
        )

    def check(self, request: Request) -> None:
        if self._model:
            self._options(request)

    async def start(self) -> int:
        assert self._model
        await self._model.start()
        return self._model.slots

    async def transcribe(
        self, file: BinaryIO, request: Request, reached: Callable[[float], None]
    ) -> Transcript:
        assert self._model
        await self._model.wait_until_healthy()
        parts = []
        async with aclosing(recording.stream(self._model, file, self._options(request))) as stream:
            async for part in stream:
                parts.append(part)
                if part.segments:
                    reached(seconds(part.segments[-1].end))
        return merged(parts)

    async def close(self) -> None:
        await self._pool.close()

    def _options(self, request: Request) -> Options:
        named = request.model_copy(update={"model": self._name})
        return self._pool.resolve(named, self._translate)[1]
