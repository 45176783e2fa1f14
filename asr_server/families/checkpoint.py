"""A checkpoint on disk, from a folder or from the Hugging Face Hub."""

import hashlib
import json
import pickletools
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from asr_server.errors import ModelLoadError
from asr_server.text import decode_text_file

# Of these, only the first kind that a checkpoint has is fetched and read.
WEIGHT_PATTERNS = (
    "model.safetensors",
    "model-*-of-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*-of-*.bin",
    "model.pt",
)
_SMALL_FILES = (".json", ".yaml", ".tiktoken", "merges.txt")
_COMPLETE = "asr-server-files-v1.json"  # written last, so that a cut-off download never passes


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    revision: str  # the Hub's commit, or a digest of a folder's file names, sizes and times

    def json(self, name: str) -> dict[str, Any]:
        """A JSON file of the checkpoint; empty where there is none."""
        file = self.folder / name
        try:
            return dict(json.loads(decode_text_file(file.read_bytes()))) if file.exists() else {}
        except (OSError, ValueError, TypeError) as error:
            raise ModelLoadError(f"Cannot read {file}: {error}. Fetch the model again.") from None

    def weight_files(self) -> list[Path]:
        names = _weights_among([file.name for file in self.folder.iterdir()])
        if not names:
            raise ModelLoadError(
                f"{self.name} has no weights: expected one of {', '.join(WEIGHT_PATTERNS)}. "
                "CTranslate2, GGML and LoRA-only copies do not work; use the original model."
            )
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


def find_checkpoint(model: str, revision: str | None = None, update: bool = False) -> Checkpoint:
    """`model` is a folder, or a Hub name with an optional `@revision`. Fetches what is missing.

    Only with `update` is the Hub asked about a model that is already here.
    """
    folder = Path(model).expanduser()
    if folder.is_dir():
        return Checkpoint(model.rstrip("/"), folder.resolve(), _folder_revision(folder.resolve()))
    name, revision = _hub_name(model, revision)
    folder = (None if update else _cached(name, revision)) or _download(name, revision, update)
    return Checkpoint(name, folder, folder.name)


def is_at_hand(model: str, revision: str | None = None) -> bool:
    """Whether `find_checkpoint` would download nothing."""
    return Path(model).expanduser().is_dir() or bool(_cached(*_hub_name(model, revision)))


def _hub_name(model: str, revision: str | None) -> tuple[str, str | None]:
    name, _, pinned = model.partition("@")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) or Path(model).exists():
        raise ModelLoadError(
            f"{model!r} is neither a folder nor a Hub name such as openai/whisper-small."
        )
    short = "/" not in name and name.startswith("whisper-")
    return f"openai/{name}" if short else name, pinned or revision


def _cached(name: str, revision: str | None) -> Path | None:
    """A complete earlier download. It is used without asking the network."""
    from huggingface_hub import try_to_load_from_cache

    record = try_to_load_from_cache(name, _COMPLETE, revision=revision)
    if not isinstance(record, str):
        return None
    folder = Path(record).parent
    try:
        sizes = json.loads(Path(record).read_text())
        whole = all((folder / file).stat().st_size == size for file, size in sizes.items())
    except (OSError, ValueError):
        return None
    return folder if whole else None


def _download(name: str, revision: str | None, update: bool) -> Path:
    import huggingface_hub as hub

    try:
        info = hub.model_info(name, revision=revision)
        names = [sibling.rfilename for sibling in info.siblings or []]
        wanted = [file for file in names if file.endswith(_SMALL_FILES)] + _weights_among(names)
        paths = {file: Path(hub.hf_hub_download(name, file, revision=info.sha)) for file in wanted}
        for file in wanted[:1]:  # only now does the branch's name move on from a working copy
            hub.hf_hub_download(name, file, revision=revision)
    except Exception as error:  # the Hub's client raises a different class for every cause
        if not update and (folder := _fetched_by_others(name, revision)):
            return folder
        cause = next((line for line in str(error).splitlines() if line), type(error).__name__)
        raise ModelLoadError(
            f"{name!r} is not a folder here, and cannot be fetched from the Hugging Face Hub: "
            f"{cause.rstrip('.')}. Check the name, the revision, the network and HF_TOKEN."
        ) from None
    if not paths:
        raise ModelLoadError(f"{name} holds no model files. Check the name.")
    folder = paths[wanted[0]].parents[wanted[0].count("/")]
    with suppress(OSError):  # a read-only cache is still usable
        sizes = {file: path.stat().st_size for file, path in paths.items()}
        (folder / _COMPLETE).write_text(json.dumps(sizes))
    return folder


def _fetched_by_others(name: str, revision: str | None) -> Path | None:
    """Weights that another program left in the Hub's cache. Loading checks that they are whole."""
    from huggingface_hub import try_to_load_from_cache

    for file in ("config.json", "config.yaml"):
        config = try_to_load_from_cache(name, file, revision=revision)
        if isinstance(config, str):
            folder = Path(config).parent
            return folder if _weights_among([path.name for path in folder.iterdir()]) else None
    return None


def _weights_among(names: list[str]) -> list[str]:
    for pattern in WEIGHT_PATTERNS:
        if found := sorted(name for name in names if fnmatch(name, pattern)):
            return found
    return []


def _folder_revision(folder: Path) -> str:
    files = sorted(file for file in [*folder.glob("*"), *folder.glob("*/*")] if file.is_file())
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return "local-" + hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
