"""The models that the settings name. The server and the batch command both resolve through this."""

import asyncio
import math
from dataclasses import replace
from pathlib import Path

from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.errors import InvalidOption, InvalidSettings
from asr_server.models.checkpoints.find import find_checkpoint, is_at_hand
from asr_server.options import Options, Quality
from asr_server.pool.auto.model import AutoModel
from asr_server.pool.lazy import LazyModel
from asr_server.pool.model import Model, ServedModel
from asr_server.pool.names import Names
from asr_server.pool.options import checked
from asr_server.pool.residency import Residency
from asr_server.settings import AUTO, Settings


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
        self._translator = LazyModel(name, self._fetch_translator) if name else None
        members = (settings.default_model, GRANITE, PARAKEET) if settings.is_auto else ()
        self._members = {name: LazyModel(name, self._fetch_member) for name in members}
        self.auto = AutoModel(self._members, settings) if members else None
        self.names = Names(settings)

    @classmethod
    def fetched(cls, settings: Settings) -> "Pool":
        """A pool whose models are all on disk, and fit the settings that mention them."""
        pool = cls(settings)
        if pool.auto:
            pool._members[settings.default_model].get()
        known = {*pool._revisions, *(model.name for model in pool.models)}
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
        pool._plan_residency(pool._named_models)  # requests can come while the first models start
        return pool

    @property
    def models(self) -> list[ServedModel]:
        """The named ones first, and then those that have been fetched on demand."""
        return list(dict.fromkeys([*self._named_models, *self._fetched_models]))

    @property
    def essential_models(self) -> list[ServedModel]:
        """Those that the server cannot do without. `auto` can spare a conformer."""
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
        if self._residency:
            self._managing = asyncio.create_task(self._residency.run())

    async def start_only(self, model: Model) -> None:
        """For a program that uses one model. Any other is loaded only once it is needed."""
        await model.start()
        self._plan_residency([model] if isinstance(model, ServedModel) else [])
        self.load_on_demand()

    def is_at_hand(self, name: str, translate: bool = False) -> bool:
        if translate and self._translator and not is_at_hand(self._translator.name):
            return False
        model = self.names.find(name).model
        if model == AUTO:
            return not translate or is_at_hand(self._settings.default_model)
        return is_at_hand(model, self._revisions.get(model))

    @property
    def translator_name(self) -> str | None:
        """The model that translates since no named one can. Asking does not fetch it."""
        if any(model.capabilities.translates for model in self._named_models):
            return None
        return self._settings.translator

    def find(self, name: str, translate: bool = False) -> Model:
        """The model for a name.

        A translation goes to the first model that can translate, if the named one cannot.

        That may be the translator, which can take minutes to fetch: call this in a thread.
        """
        target = self.names.find(name).model
        if self.auto and target == AUTO and not translate:
            return self.auto
        target = self._settings.default_model if target == AUTO else target
        model = self._members[target].get() if target in self._members else self._model(target)
        if not translate or model.capabilities.translates:
            return model
        for other in self._named_models:
            if other.capabilities.translates:
                return other
        return self._translator.get() if self._translator else model

    def trust_caller(self, model: Model) -> None:
        """Lift the limits whose defaults guard a server against strangers."""
        if "max_audio_seconds" not in self._settings.model_fields_set:
            model.limits = replace(model.limits, seconds=math.inf)
        if "max_reading_cost" not in self._settings.model_fields_set:
            model.limits = replace(model.limits, reading_cost=math.inf)

    def quality(self, name: str) -> Quality:
        """The quality for requests to this name that choose none."""
        preset = self.names.find(name).preset
        return (preset and preset.quality) or self._settings.quality

    def resolve(self, options: Options) -> tuple[Model, Options]:
        """The model for these options, and the options as that model will apply them."""
        options.check_sizes(self._settings.max_text_chars, self._settings.max_list_items)
        name = options.model.strip()
        model = self.find(name, options.task == "translate")
        options = options.resolved(self.names.find(name).preset, self.quality(name))
        return model, checked(options, model.name, model.capabilities)

    async def watch(self) -> None:
        """Supervise the essential models. Raises once any model's worker cannot be replaced."""
        managing = [asyncio.shield(self._managing)] if self._managing else []
        watching = [model.watch() for model in self._named_models]
        await asyncio.gather(*managing, *watching, self._watch_translator())

    async def close(self) -> None:
        if self._managing:
            self._managing.cancel()
            await asyncio.wait([self._managing])
        if self._residency:
            self._residency.close()
        if self.auto:
            await self.auto.close()
        models = dict.fromkeys([*self._by_folder.values(), *self._fetched_models])
        await asyncio.gather(*(model.close() for model in models))

    @property
    def _named_models(self) -> list[ServedModel]:
        return list(dict.fromkeys(map(self._model, self._revisions)))

    @property
    def _lazy_models(self) -> list[LazyModel]:
        return [*self._members.values(), *filter(None, [self._translator])]

    @property
    def _fetched_models(self) -> list[ServedModel]:
        return [lazy.model for lazy in self._lazy_models if lazy.model]

    def _plan_residency(self, first: list[ServedModel]) -> None:
        """`first` are the models that the owner starts, as far as max_loaded_models allows."""
        some_wait = self._lazy_models or len(first) > (self._settings.max_loaded_models or math.inf)
        if some_wait or self._settings.idle_unload_seconds:
            self._residency = Residency(first, self._settings)
            for model in {*self._by_folder.values()} - {*first}:
                self._residency.add(model)

    def _fetch_member(self, name: str) -> ServedModel:
        """The conformers are part of `auto`, which counts as one model."""
        model = self._model(name)
        if self._residency:
            self._residency.add(model, counts=name == self._settings.default_model)
        return model

    def _fetch_translator(self, name: str) -> ServedModel:
        default = self._settings.default_model
        # A batch that suits turbo's small decoder would not fit with this one's.
        settings = self._settings.model_copy(update={"batch_size": None})
        model = ServedModel(find_checkpoint(name), settings, default)  # on the default's cards
        if self._residency:
            fits = self._settings.translator_fits_beside_default
            self._residency.add(model, takes_turns_with=None if fits else self._model(default))
        return model

    async def _watch_translator(self) -> None:
        while self._translator:
            await (self._translator.model.watch() if self._translator.model else asyncio.sleep(1))

    def _model(self, name: str) -> ServedModel:
        if name not in self._by_name:
            checkpoint = find_checkpoint(name, self._revisions.get(name))
            model = ServedModel(checkpoint, self._settings, name)
            self._by_name[name] = self._by_folder.setdefault(checkpoint.folder, model)
        return self._by_name[name]
