"""A run on this machine, through the server's own pipeline."""

import asyncio
import math
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import BinaryIO

from asr_server.checkpoints.find import find_checkpoint, is_at_hand
from asr_server.formats import bodies, render
from asr_server.pipeline.transcriber import Transcriber
from asr_server.request import Request
from asr_server.settings import Settings
from asr_server.transcript import merged, seconds


class Local:
    def __init__(self, settings: Settings, translate: bool, fetch: bool) -> None:
        """Without `fetch`, a model that is not here yet stays away, and nothing counts as done."""
        self._settings, self._translate = settings, translate
        self._preset = settings.presets.get(settings.model or "")
        name = settings.default_model
        if self._preset:
            name = self._preset.model or settings.model_copy(update={"model": None}).default_model
        self._model: Transcriber | None = None
        if fetch or is_at_hand(name, settings.revision):
            self._model = Transcriber(find_checkpoint(name, settings.revision), settings, name)
            if "max_audio_seconds" not in settings.model_fields_set:  # it guards against strangers
                self._model.limits = replace(self._model.limits, seconds=math.inf)

    def identity(self) -> str:
        parts = [self._model.checkpoint.revision if self._model else ""]
        parts += [self._preset.digest] if self._preset else []
        chosen = self._settings.model_dump(
            include={"short_context", "int8_encoder"}, exclude_none=True
        )
        parts += [f"{name}={value}" for name, value in chosen.items()]
        return " ".join(parts)

    def check(self, request: Request) -> None:
        options = request.options(self._preset, self._translate)
        if self._model:
            self._model.checked(options)

    async def start(self) -> int:
        assert self._model
        await self._model.worker.start()
        return self._model.worker.slots

    async def transcribe(
        self, file: BinaryIO, request: Request, reached: Callable[[float], None]
    ) -> bodies.Verbose:
        assert self._model
        await self._model.worker.wait_until_healthy()
        parts = []
        options = request.options(self._preset, self._translate)
        async with aclosing(self._model.stream(file, options)) as stream:
            async for part in stream:
                parts.append(part)
                if part.segments:
                    reached(seconds(part.segments[-1].end))
        body = await asyncio.to_thread(render.as_body, merged(parts), request)
        assert isinstance(body, bodies.Verbose)
        return body

    async def close(self) -> None:
        if self._model:
            await self._model.worker.close()
