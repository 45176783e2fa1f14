"""From the name of a model to a checkpoint that has all its parts on disk."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from asr_server import catalogue
from asr_server.errors import ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints import hub, layout
from asr_server.models.checkpoints.checkpoint import Checkpoint, read_json
from asr_server.models.checkpoints.revision import content_revision, stamp_revision

_SIGNS_OF_A_MODEL = (*layout.CONFIGS, "checkpoint-*", "*.safetensors", "*.bin", "*.pt")

log = logging.getLogger(__name__)


def find_checkpoint(model: str, revision: str | None = None, update: bool = False) -> Checkpoint:
    """Find a model's files, and fetch those that are missing.

    `model` is a folder, or a Hub name with an optional `@revision`. Only with `update` is the Hub
    asked about a model that is already on disk.
    """
    checkpoint = _locate(model, revision, update)
    registry.require_runnable(checkpoint)
    names = os.listdir(checkpoint.folder)
    if layout.is_adapter(names):
        checkpoint = replace(checkpoint, base=_base_of(checkpoint))
    elif layout.ADAPTER_CONFIG in names:
        log.warning(
            "%s holds a whole model and an adapter. The model is used as it is. If the adapter is "
            "not merged into it yet, move the adapter to a folder of its own, and name that.",
            checkpoint.name,
        )
    layout.refuse_quantised((checkpoint.base or checkpoint).name, checkpoint.json("config.json"))
    family = registry.find_family(checkpoint)  # with none, using the checkpoint gives the error
    return _with_revision(family.completed(checkpoint) if family else checkpoint)


def is_at_hand(model: str, revision: str | None = None) -> bool:
    """Whether the model's own files are on disk."""
    return _is_folder(model) or bool(hub.cached(*_hub_name(model, revision)))


def plain_name(model: str) -> str:
    """The name that the model's checkpoint will have: with its owner, and without a revision."""
    with suppress(ModelLoadError):  # a missing folder is an error only once it is needed
        if not _is_folder(model):
            return _hub_name(model, None)[0]
    return model.rstrip("/")


def _is_folder(model: str) -> bool:
    """A folder of recordings that happens to be called `small` does not hide that model."""
    path = Path(model).expanduser()
    if path.is_dir() and catalogue.is_nickname(model):
        return any(any(path.glob(pattern)) for pattern in _SIGNS_OF_A_MODEL)
    return path.is_dir()


def _locate(model: str, revision: str | None, update: bool = False) -> Checkpoint:
    path = Path(model).expanduser()
    if _is_folder(model):
        name, folder = model.rstrip("/"), path.resolve()
        layout.refuse_other_formats(name, os.listdir(folder))
        return Checkpoint(name, folder, earlier_revision=stamp_revision(folder))
    if path.is_file() and not catalogue.is_nickname(model):
        _refuse_file(model, path)
    name, revision = _hub_name(model, revision)
    folder = (None if update else hub.cached(name, revision)) or hub.fetch(name, revision, update)
    return Checkpoint(name, folder, folder.name)


def _refuse_file(model: str, file: Path) -> None:
    if not (file.parent / "config.yaml").exists():  # FunASR's model.pt is not OpenAI's
        with file.open("rb") as content:
            is_ggml = content.read(4) == b"lmgg"  # whisper.cpp's converter takes any name
        layout.refuse_other_formats(model, ["ggml.bin" if is_ggml else file.name])
    raise ModelLoadError(f"{model} is a file. Name the model's folder, {file.resolve().parent}.")


def _hub_name(model: str, revision: str | None) -> tuple[str, str | None]:
    name, _, pinned = model.partition("@")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise ModelLoadError(
            f"{model!r} is neither a folder nor a Hub name such as openai/whisper-small."
        )
    if "/" not in (name := catalogue.full_name(name)):
        raise ModelLoadError(
            f"{name!r} is neither a folder nor a model's name.{catalogue.suggestion(name)} "
            "`asr-server models` lists the short names, and a Hub name is OWNER/MODEL."
        )
    return name, pinned or revision


def _base_of(adapter: Checkpoint) -> Checkpoint:
    config = read_json(adapter.folder / layout.ADAPTER_CONFIG)
    name, revision = str(config.get("base_model_name_or_path") or ""), config.get("revision")
    # PEFT records the name as the training script gave it: often a path on another machine.
    nearby = (folder / name for folder in (adapter.folder, *adapter.folder.parents[:3]))
    if found := next((path for path in nearby if (path / "config.json").exists()), None):
        name = str(found)
    elif cached := re.search(r"models--([\w.-]+?)--([\w.-]+)/snapshots/(\w+)", name):
        name, revision = f"{cached[1]}/{cached[2]}", cached[3]
    try:
        if not name:
            raise ModelLoadError("It names none.")
        base = _locate(name, revision)
        base.weight_files()
    except ModelLoadError as error:
        raise ModelLoadError(
            f"{adapter.name} is a LoRA adapter, and its base model cannot be used. {error} The "
            f"base is set by base_model_name_or_path in {layout.ADAPTER_CONFIG}."
        ) from None
    return _with_revision(base)


def _with_revision(checkpoint: Checkpoint) -> Checkpoint:
    if checkpoint.revision:
        return checkpoint
    base = checkpoint.base.revision if checkpoint.base else ""
    # A tokenizer from the base or the Hub is settled by the config, which counts already.
    beside = checkpoint.tokenizer if checkpoint.tokenizer == checkpoint.folder.parent else None
    return replace(checkpoint, revision=content_revision(checkpoint.folder, beside, base))
