"""Which family a checkpoint belongs to. A family's torch code is imported only to load it."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, cast

from asr_server.errors import ModelLoadError
from asr_server.models.base import Capabilities, SupportsTranscription, Tuning
from asr_server.models.checkpoints.checkpoint import Checkpoint

if TYPE_CHECKING:
    import torch

# Each is a package with `card.py` (recognises, capabilities; no torch) and `model.py` (Model).
FAMILIES = (
    "asr_server.models.whisper",
    "asr_server.models.fun_asr",
    "asr_server.models.qwen3_asr",
)


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    card = _module(checkpoint, "card")
    checkpoint.weight_files()
    try:
        found: Capabilities = card.capabilities(checkpoint)
    except KeyError as error:
        raise ModelLoadError(
            f"The config of {checkpoint.name} lacks {error}. It may be in an outdated layout: "
            "fetch the model's latest revision."
        ) from None
    return found


def load_model(
    checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, tuning: Tuning
) -> SupportsTranscription:
    model = _module(checkpoint, "model").Model(checkpoint, device, dtype, tuning)
    return cast(SupportsTranscription, model)


def _module(checkpoint: Checkpoint, name: str) -> ModuleType:
    for family in FAMILIES:
        if import_module(f"{family}.card").recognises(checkpoint):
            return import_module(f"{family}.{name}")
    kind = checkpoint.json("config.json").get("model_type")
    raise ModelLoadError(
        f"{checkpoint.name} is not a supported speech model: "
        + (f"its model_type is {kind!r}" if kind else "it has no config.json with a model_type")
        + ". docs/models.md lists what is."
    )
