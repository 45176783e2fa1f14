"""Which family a checkpoint belongs to."""

from importlib import import_module
from typing import cast

from asr_server.errors import ModelLoadError
from asr_server.models.base import Capabilities, Family
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.system import build

CONFORMERS = "asr_server.models.conformer.card"  # the one family that runs with no torch
FAMILIES = (
    "asr_server.models.whisper.card",
    "asr_server.models.fun_asr.card",
    "asr_server.models.qwen3_asr.card",
    CONFORMERS,
)


def family_named(name: str) -> Family:
    return cast(Family, import_module(name))


def find_family(checkpoint: Checkpoint) -> Family | None:
    return next((f for f in map(family_named, FAMILIES) if f.recognises(checkpoint)), None)


def family_of(checkpoint: Checkpoint) -> Family:
    if family := find_family(checkpoint):
        return family
    kind = checkpoint.json("config.json").get("model_type")
    raise ModelLoadError(
        f"{checkpoint.name} is not a supported speech model: "
        + (f"its model_type is {kind!r}" if kind else "it has no config.json with a model_type")
        + ". docs/models.md lists what is."
    )


def require_runnable(checkpoint: Checkpoint) -> None:
    """Refuse a model that this build cannot run. Its config is enough to tell."""
    if build.is_light() and not family_named(CONFORMERS).recognises(checkpoint):
        raise ModelLoadError(
            f"{checkpoint.name} is neither Granite nor Parakeet. {build.adding_whisper()}"
        )


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    family = family_of(checkpoint)
    checkpoint.weight_files()
    try:
        return family.capabilities(checkpoint)
    except KeyError as error:
        raise ModelLoadError(
            f"The config of {checkpoint.name} lacks {error}. It may be in an outdated layout: "
            "fetch the model's latest revision."
        ) from None
