"""The models that the settings name. The server and the batch command both resolve through this."""

import asyncio
import math
from dataclasses import replace
from pathlib import Path

from asr_server.errors import InvalidOption, InvalidSettings
from asr_server.models.checkpoints.find import find_checkpoint, is_at_hand
from asr_server.options import Options, Quality
from asr_server.pool.model import ServedModel
from asr_server.pool.names import Names
from asr_server.pool.options import checked
from asr_server.pool.residency import Residency
from asr_server.pool.translator import LazyTranslator
from asr_server.settings import Settings


class Pool:
    """The served models.

    A model is fetched when it is first needed. None is started unless the owner does that.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._revisions = settings, settings.named_models()
        self._by_name: dict[str, ServedModel] = {}
        self._by_folder: dict[Path, ServedModel] = {}  # two names may lead to one checkpoint
        self._residency: Residency | None = None
        self._managing: asyncio.Task[None] | None = None
        name = settings.translator
        self._translator = LazyTranslator(name, settings, self._adopt) if name else None
        self.names = Names(settings)

    @classmethod
    def fetched(cls, settings: Settings) -> "Pool":
        """A pool whose models are all on disk, and fit the settings that mention them."""
        pool = cls(settings)
        known = {*pool._revisions, *(model.checkpoint.name for model in pool.models)}
        for name in settings.model_gpus.keys() - known:
            raise InvalidSettings(
                f"model_gpus names {name!r}, which is not served. Use one of "
                f"{', '.join(pool._revisions)}."
            )
        for name in settings.presets:
            try:
                pool.resolve(Options(model=name))
            except InvalidOption as error:
                raise InvalidSettings(f"The preset {name!r} is not valid: {error}") from None
        pool._plan_residency()  # requests can come while the first models start
        return pool

    @property
    def models(self) -> list[ServedModel]:
        """The default comes first. The translator is last, once it has been asked for."""
        translator = self._translator and self._translator.model
        return [*self._named_models, translator] if translator else self._named_models

    @property
    def first_models(self) -> list[ServedModel]:
        """The models that a server starts with."""
        return self._named_models[: self._settings.max_loaded_models]

    def load_on_demand(self) -> None:
        """Start loading and unloading models as they are needed.

        Call once the first models have started.
        """
        self._plan_residency()
        if self._residency:
            self._managing = asyncio.create_task(self._residency.run())

    def is_at_hand(self, name: str, translate: bool = False) -> bool:
        if translate and self._translator and not is_at_hand(self._translator.name):
            return False
        model = self.names.find(name).model
        return is_at_hand(model, self._revisions[model])

    @property
    def translator_name(self) -> str | None:
        """The model that translates since no named one can. Asking does not fetch it."""
        if any(model.capabilities.translates for model in self._named_models):
            return None
        return self._settings.translator

    def find(self, name: str, translate: bool = False) -> ServedModel:
        """The model for a name.

        A translation goes to the first model that can translate, if the named one cannot.

        That may be the translator, which can take minutes to fetch: call this in a thread.
        """
        model = self._model(self.names.find(name).model)
        if not translate or model.capabilities.translates:
            return model
        for other in self._named_models:
            if other.capabilities.translates:
                return other
        return self._translator.get() if self._translator else model

    def trust_caller(self, model: ServedModel) -> None:
        """Lift the limits whose defaults guard a server against strangers."""
        if "max_audio_seconds" not in self._settings.model_fields_set:
            model.limits = replace(model.limits, seconds=math.inf)
        if "max_reading_cost" not in self._settings.model_fields_set:
            model.limits = replace(model.limits, reading_cost=math.inf)

    def quality(self, name: str) -> Quality:
        """The quality for requests to this name that choose none."""
        preset = self.names.find(name).preset
        return (preset and preset.quality) or self._settings.quality

    def resolve(self, options: Options) -> tuple[ServedModel, Options]:
        """The model for these options, and the options as that model will apply them."""
        options.check_sizes(self._settings.max_text_chars, self._settings.max_list_items)
        name = options.model.strip()
        model = self.find(name, options.task == "translate")
        options = options.resolved(self.names.find(name).preset, self.quality(name))
        return model, checked(options, model.checkpoint.name, model.capabilities)

    async def watch(self) -> None:
        """Supervise all models. Raises once any model's worker cannot be replaced."""
        managing = [asyncio.shield(self._managing)] if self._managing else []
        watching = [model.watch() for model in self._named_models]
        await asyncio.gather(*managing, *watching, self._watch_translator())

    async def close(self) -> None:
        if self._managing:
            self._managing.cancel()
            await asyncio.wait([self._managing])
        if self._residency:
            self._residency.close()
        models = list(self._by_folder.values())
        if self._translator and self._translator.model:
            models.append(self._translator.model)
        await asyncio.gather(*(model.close() for model in models))

    @property
    def _named_models(self) -> list[ServedModel]:
        return list(dict.fromkeys(map(self._model, self._revisions)))

    def _plan_residency(self) -> None:
        some_wait = self._translator or self.first_models != self._named_models
        if not self._residency and (some_wait or self._settings.idle_unload_seconds):
            self._residency = Residency(self._named_models, self._settings)

    def _adopt(self, translator: ServedModel) -> None:
        if self._residency:
            fits = self._settings.translator_fits_beside_default
            self._residency.add(translator, takes_turns_with=None if fits else self.find(""))

    async def _watch_translator(self) -> None:
        while self._translator:
            await (self._translator.model.watch() if self._translator.model else asyncio.sleep(1))

    def _model(self, name: str) -> ServedModel:
        if name not in self._by_name:
            checkpoint = find_checkpoint(name, self._revisions[name])
            model = ServedModel(checkpoint, self._settings, name)
            self._by_name[name] = self._by_folder.setdefault(checkpoint.folder, model)
        return self._by_name[name]
