"""The revision of a local folder, which has no commit to name it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import layout
from asr_server.models.checkpoints.checkpoint import read_json

_DESCRIPTIONS = (
    "config.json", "config.yaml", "generation_config.json", "multilingual.tiktoken",
    layout.ADAPTER_CONFIG, *layout.TOKENIZER_FILES,
)  # fmt: skip
_LARGE_BYTES = 2**25


def content_revision(folder: Path, tokenizer: Path | None = None, base: str = "") -> str:
    """A digest of the files that a model reads. A copy of the folder has the same one."""
    names = os.listdir(folder)
    weights = layout.weights_among(names, lambda index: read_json(folder / index))
    own = [*_DESCRIPTIONS, *(layout.ADAPTER_WEIGHTS if layout.is_adapter(names) else weights)]
    if "config.yaml" in names:  # FunASR keeps the decoder's config and tokenizer in a subfolder
        subfolders = sorted(file.parent.name for file in folder.glob("[!.]*/config.json"))
        own += [f"{subfolder}/{name}" for subfolder in subfolders for name in _DESCRIPTIONS]
    if not layout.has_known_config(names) and not layout.is_adapter(names):  # it may read any
        own = sorted(name for name in names if not name.startswith((".", "README", "LICENSE")))
    files = {name: folder / name for name in own}
    files |= {name: tokenizer / name for name in layout.TOKENIZER_FILES} if tokenizer else {}
    return _revision([base, *((name, _digest(f)) for name, f in files.items() if f.is_file())])


def stamp_revision(folder: Path) -> str:
    """What older releases used: the path, size and time of every file."""
    files = sorted(file for file in [*folder.glob("*"), *folder.glob("*/*")] if file.is_file())
    return _revision([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _revision(parts: list[object]) -> str:
    return "local-" + hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _digest(file: Path) -> str:
    """A file's digest.

    A large file's digest is cached while the file is untouched: hashing takes seconds.
    """
    try:
        status = file.stat()
        if status.st_size < _LARGE_BYTES:
            return hashlib.sha256(file.read_bytes()).hexdigest()
        from huggingface_hub.constants import HF_HOME

        stamp = [file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        cached = Path(HF_HOME, "asr-server", "digests-v1", _revision([stamp]))
        with suppress(OSError):
            if len(digest := cached.read_text()) == 64:
                return digest
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise ModelLoadError(f"Cannot read {file}: {error.strerror}.") from None
    with suppress(OSError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        cached.write_text(digest)
    return digest
