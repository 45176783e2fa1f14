"""Check a download against the digests under which the Hub's cache stores it."""

import hashlib
from pathlib import Path

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import hub
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.checkpoints.find import find_checkpoint


def verified(model: str, revision: str | None, update: bool = False) -> Checkpoint:
    """The checkpoint, with any damaged file fetched again."""
    checkpoint = find_checkpoint(model, revision, update)
    if damaged := _damaged(checkpoint):
        try:
            for file in damaged:
                file.resolve().unlink()
                file.unlink(missing_ok=True)
        except OSError as error:
            raise ModelLoadError(
                f"{file} is damaged, and cannot be replaced: {error.strerror}."
            ) from None
        for file in damaged:
            path = file.relative_to(checkpoint.folder).as_posix()
            hub.one_file(checkpoint.name, path, checkpoint.revision)
        checkpoint = find_checkpoint(checkpoint.name, checkpoint.revision)
        if damaged := _damaged(checkpoint):
            raise ModelLoadError(f"{damaged[0]} arrives damaged. Check the network and any proxy.")
    if checkpoint.base:
        verified(checkpoint.base.name, checkpoint.base.revision)
    checkpoint.tensor_names()  # a folder has no digests, but its weights must at least open
    return checkpoint


def _damaged(checkpoint: Checkpoint) -> list[Path]:
    if checkpoint.revision.startswith("local-"):
        return []
    files = (file for file in checkpoint.folder.rglob("*") if file.is_symlink() and file.exists())
    return [file for file in files if not _matches(file.resolve(), file.readlink().name)]


def _matches(blob: Path, digest: str) -> bool:
    """A large file is named by its SHA-256, and a small one as git names it."""
    header = b"blob %d\0" % blob.stat().st_size
    kinds = {64: hashlib.sha256, 40: lambda: hashlib.sha1(header)}
    if len(digest) not in kinds:
        return True
    with blob.open("rb") as file:
        return hashlib.file_digest(file, kinds[len(digest)]).hexdigest() == digest
