"""From the name in a request to a model in the settings. Nothing is fetched or loaded."""

from dataclasses import dataclass

from asr_server.errors import UnknownModel
from asr_server.models.checkpoints.find import plain_name
from asr_server.options import Preset
from asr_server.settings import Settings

HOSTED_NAMES = ("whisper-1", "gpt-transcribe", "gpt-live-transcribe")
HOSTED_PREFIXES = ("gpt-4o-transcribe", "gpt-4o-mini-transcribe", "gpt-transcribe-", "gpt-realtime")


@dataclass(frozen=True)
class Target:
    model: str  # as the settings spell it
    preset: Preset | None = None
    automatic: bool = False  # neither the caller nor the settings named the model


def is_hosted(name: str) -> bool:
    """Whether it is one of OpenAI's names, which all mean the default model."""
    return name in HOSTED_NAMES or name.startswith(HOSTED_PREFIXES)


class Names:
    def __init__(self, settings: Settings) -> None:
        is_chosen = settings.model or settings.revision
        self._default = Target(settings.default_model, automatic=not is_chosen)
        given = {name: Target(name) for name in settings.named_models()}
        self.listed: dict[str, Target] = {}  # what /v1/models lists
        for name, target in given.items():
            # Two revisions of one model are told apart by the full name of the second.
            self.listed[name if plain_name(name) in self.listed else plain_name(name)] = target
        short = {name.rpartition("/")[2]: target for name, target in reversed(self.listed.items())}
        self._unlisted = short | given
        for name, preset in settings.presets.items():
            automatic = self._default.automatic and not preset.model
            self.listed[name] = Target(preset.model or self._default.model, preset, automatic)

    def find(self, name: str) -> Target:
        if target := self.listed.get(name) or self._unlisted.get(name):
            return target
        if not name or is_hosted(name):
            return self._default
        raise UnknownModel(
            f"The model {name[:100]!r} is not served. Use one of {', '.join(self.listed)}, "
            "or whisper-1 for the default.",
            "model",
        )
