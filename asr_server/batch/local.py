"""A run on this machine, through the server's own transcriber."""

from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from asr_server.batch.recipe import Identity
from asr_server.options import Options
from asr_server.pool.model import Model
from asr_server.pool.pool import Pool
from asr_server.settings import Settings
from asr_server.system import build
from asr_server.transcriber import Transcriber
from asr_server.transcript import FoundTurns, Transcript


class Local:
    def __init__(self, settings: Settings, name: str, translate: bool, fetch: bool) -> None:
        self._settings, self._name, self._translate = settings, name, translate
        self._pool = Pool(settings)
        self._transcriber = Transcriber(self._pool, waits=True, is_trusting=True)
        self._target = self._pool.names.find(name)
        self._model: Model | None = None
        # A default model is not fetched yet, since it redoes nothing that another one finished.
        if (fetch and not self._target.automatic) or self._pool.is_at_hand(name, translate):
            self.fetch()

    def fetch(self) -> bool:
        if self._model:
            return False
        self._model = self._pool.find(self._name, self._translate)
        return True

    def identity(self) -> Identity:
        target = self._target
        chosen = self._settings.model_dump(
            include={"short_context", "int8_encoder"}, exclude_none=True
        )
        chosen |= {} if self._settings.check_coverage else {"check_coverage": False}
        extras = [target.preset.digest] if target.preset else []
        extras += [f"{name}={value}" for name, value in chosen.items()]
        identity = Identity(
            "",
            None,
            target.automatic,
            tuple(extras),
            self._pool.quality(self._name),
            self._settings.speaker_model,
            fills_gaps=not build.is_light(),
        )
        if not self._model:
            return identity
        found = self._model
        return replace(identity, revision=found.revision, earlier_revision=found.earlier_revision)

    def check(self, options: Options) -> None:
        if self._model:
            self._pool.resolve(replace(options, model=self._name))

    async def start(self) -> int:
        assert self._model
        await self._pool.start_only(self._model)
        return self._model.slots

    async def transcribe(
        self, file: BinaryIO, options: Options, reached: Callable[[float], None]
    ) -> Transcript:
        async def on_progress(seconds: float) -> None:
            reached(seconds)

        options = replace(options, model=self._name)
        return await self._transcriber.transcribe(file, options, on_progress=on_progress)

    async def turns(self, file: BinaryIO, options: Options) -> FoundTurns:
        return await self._transcriber.turns(file, replace(options, model=self._name))

    async def release(self, result: Transcript) -> None:
        pass

    async def close(self) -> None:
        await self._pool.close()
