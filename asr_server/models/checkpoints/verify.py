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
    for file in _damaged(checkpoint):
        path = file.relative_to(checkpoint.folder).as_posix()
        try:
            hub.one_file(checkpoint.name, path, checkpoint.revision, again=True)
        except ModelLoadError as error:
            raise ModelLoadError(f"{file} is damaged, and cannot be replaced. {error}") from None
        if not _matches_digest(file):
            raise ModelLoadError(f"{file} arrives damaged. Check the network and any proxy.")
    if checkpoint.base:
        verified(checkpoint.base.name, checkpoint.base.revision)
    checkpoint.tensor_names()  # a folder has no digests, but its weights must at least open
    return checkpoint


def _damaged(checkpoint: Checkpoint) -> list[Path]:
    if checkpoint.revision.startswith("local-"):
        return []
    files = (file for file in checkpoint.folder.rglob("*") if file.is_symlink() and file.exists())
    return [file for file in files if not _matches_digest(file)]


def _matches_digest(link: Path) -> bool:
    """Whether a file has the digest that its link names: SHA-256 if it is large, else git's."""
    digest, header = link.readlink().name, b"blob %d\0" % link.stat().st_size
    kinds = {64: hashlib.sha256, 40: lambda: hashlib.sha1(header)}
    if len(digest) not in kinds:
        return True
    with link.open("rb") as file:
        return hashlib.file_digest(file, kinds[len(digest)]).hexdigest() == digest
