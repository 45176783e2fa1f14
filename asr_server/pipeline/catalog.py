"""The models that a server holds, and the names that lead to them."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from asr_server.checkpoints.find import find_checkpoint
from asr_server.errors import InvalidOption, InvalidSettings, UnknownModel
from asr_server.pipeline.transcriber import Transcriber
from asr_server.request import Preset, Request
from asr_server.settings import Settings
from asr_server.transcript import Options

HOSTED_NAMES = ("whisper-1", "gpt-transcribe", "gpt-live-transcribe")
HOSTED_PREFIXES = ("gpt-4o-transcribe", "gpt-4o-mini-transcribe", "gpt-transcribe-", "gpt-realtime")


@dataclass(frozen=True)
class Entry:
    transcriber: Transcriber
    preset: Preset | None = None


class Catalog:
    def __init__(self, settings: Settings) -> None:
        """Fetches any model that is missing, and starts none."""
        checkpoints = {
            name: find_checkpoint(name, at) for name, at in settings.named_models().items()
        }
        loaded = {
            found.folder: Transcriber(found, settings, name) for name, found in checkpoints.items()
        }
        known = {*checkpoints, *(found.name for found in checkpoints.values())}
        for name in settings.model_gpus.keys() - known:
            raise InvalidSettings(
                f"model_gpus names {name!r}, which is not served. Use one of "
                f"{', '.join(checkpoints)}."
            )
        self.transcribers: Sequence[Transcriber] = list(loaded.values())
        self.default = self.transcribers[0]
        given = {name: Entry(loaded[found.folder]) for name, found in checkpoints.items()}
        self.entries: dict[str, Entry] = {}  # what /v1/models lists
        for name, entry in given.items():
            own = entry.transcriber.checkpoint.name
            self.entries[own if self.entries.get(own, entry) == entry else name] = entry
        short = {name.rpartition("/")[2]: entry for name, entry in reversed(self.entries.items())}
        self._other_names = short | given
        for name, preset in settings.presets.items():
            transcriber = given[preset.model].transcriber if preset.model else self.default
            try:
                transcriber.checked(Request().options(preset))
            except InvalidOption as error:
                raise InvalidSettings(f"The preset {name!r} is not valid: {error}") from None
            self.entries[name] = Entry(transcriber, preset)

    async def watch(self) -> None:
        """Raises once any model's worker cannot be replaced."""
        await asyncio.gather(*(transcriber.worker.watch() for transcriber in self.transcribers))

    async def close(self) -> None:
        await asyncio.gather(*(transcriber.worker.close() for transcriber in self.transcribers))

    def find(self, name: str) -> Entry:
        if entry := self.entries.get(name) or self._other_names.get(name):
            return entry
        if not name or name in HOSTED_NAMES or name.startswith(HOSTED_PREFIXES):
            return Entry(self.default)
        raise UnknownModel(
            f"The model {name[:100]!r} is not served here. Use one of {', '.join(self.entries)}, "
            "or whisper-1 for the default.",
            "model",
        )

    def resolve(self, request: Request, translate: bool = False) -> tuple[Transcriber, Options]:
        """The model for a request, and the options as that model will apply them."""
        entry = self.find(request.model.strip())
        transcriber = entry.transcriber
        if translate and not transcriber.capabilities.translates:
            able = (other for other in self.transcribers if other.capabilities.translates)
            transcriber = next(able, transcriber)
        return transcriber, transcriber.checked(request.options(entry.preset, translate))
