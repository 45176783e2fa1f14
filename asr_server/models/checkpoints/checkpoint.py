"""A checkpoint on disk."""

import json
import os
import pickletools
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import layout


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    revision: str = ""  # the Hub's commit, or "local-" and a digest of a folder
    base: "Checkpoint | None" = None  # the model that a LoRA adapter in `folder` changes
    tokenizer: Path | None = None  # the folder of its tokenizer, if `folder` has none
    earlier_revision: str | None = None  # of a folder, as older batch records have it

    def json(self, name: str) -> dict[str, Any]:
        """A JSON file of the checkpoint; empty where there is none."""
        file = self.folder / name
        # A config.json beside an adapter may describe the quantised copy that it was trained on.
        if self.base and (name == "config.json" or not file.exists()):
            return self.base.json(name)
        return read_json(file)

    def weight_files(self) -> list[Path]:
        """The files with the whole model's weights. For an adapter, those are its base's."""
        if self.base:
            return self.base.weight_files()
        names = layout.weights_among(os.listdir(self.folder), self.json)
        if not names:
            raise ModelLoadError(
                f"{self.name} has no weights. It needs model.safetensors or pytorch_model.bin, "
                "whole or in shards, as save_pretrained writes them."
            )
        if absent := [name for name in names if not (self.folder / name).exists()]:
            raise ModelLoadError(f"{self.name} lacks its shard {absent[0]}. Copy the whole folder.")
        return [self.folder / name for name in names]

    def tensor_names(self) -> set[str]:
        """Read from the files' indexes, with no torch, and without running any pickle."""
        names: set[str] = set()
        for file in self.weight_files():
            try:
                if file.suffix == ".safetensors":
                    with safe_open(file, "numpy") as tensors:
                        names.update(tensors.keys())
                    continue
                with zipfile.ZipFile(file) as archive:
                    index = archive.read(
                        next(n for n in archive.namelist() if n.endswith("data.pkl"))
                    )
                strings = (
                    text for _, text, _ in pickletools.genops(index) if isinstance(text, str)
                )
                names.update(
                    text.removeprefix("module.")
                    for text in strings
                    if text.endswith((".weight", ".bias"))
                )
            except (OSError, ValueError, StopIteration, zipfile.BadZipFile, SafetensorError):
                raise ModelLoadError(f"{file} is damaged. Fetch it again.") from None
        return names


def read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise ModelLoadError(f"Cannot read {file}: {error}. Fetch the model again.") from None
