"""From the name in a request to a model in the settings. Nothing is fetched or loaded."""

from dataclasses import dataclass

from asr_server.catalogue import GRANITE, PARAKEET, full_name, suggestion
from asr_server.errors import UnknownModel
from asr_server.models.checkpoints.find import plain_name
from asr_server.options import Preset
from asr_server.settings import AUTO, Settings
from asr_server.system import build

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
        default = AUTO if settings.is_auto else settings.default_model
        self._default = Target(default, automatic=settings.is_auto)
        given = {name: Target(name) for name in settings.named_models()}
        self.listed = {AUTO: self._default} if settings.is_auto else {}  # what /v1/models lists
        for name, target in given.items():
            # Two revisions of one model are told apart by the full name of the second.
            self.listed[name if plain_name(name) in self.listed else plain_name(name)] = target
        short = {name.rpartition("/")[2]: target for name, target in reversed(self.listed.items())}
        members = {name: Target(name) for name in (GRANITE, PARAKEET) if settings.is_auto}
        self._unlisted = members | short | given
        for name, preset in settings.presets.items():
            own = None if preset.model == AUTO else preset.model
            automatic = self._default.automatic and not own
            self.listed[name] = Target(own or default, preset, automatic)

    def find(self, name: str) -> Target:
        for spelling in (name, full_name(name)):
            if target := self.listed.get(spelling) or self._unlisted.get(spelling):
                return target
        if name in ("", AUTO) or is_hosted(name):
            return self._default
        remedy = f" {build.adding_whisper()}" if build.is_light() else ""
        raise UnknownModel(
            f"The model {name[:100]!r} is not served.{suggestion(name)} Use one of "
            f"{', '.join(self.listed)}, or whisper-1 for the default.{remedy}",
            "model",
        )
