"""A cache of folders that are made from a checkpoint once, such as an exported decoder."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants
from safetensors import SafetensorError

from asr_server.errors import ModelLoadError
from asr_server.system.portable import user_id

log = logging.getLogger(__name__)


def derived_folder(kind: str, model: str, revision: str, write: Callable[[Path], None]) -> Path:
    """The folder, which `write` fills if it is not there yet. A folder that exists is whole."""
    name = re.sub(r"[^\w.-]+", "-", Path(model).name)
    folder = Path(constants.HF_HOME, "asr-server", kind, f"{name}-{revision}")
    if folder.exists():
        return folder
    if not _is_writable(folder.parent):
        log.warning("%s is read-only, so a temporary folder is used in its place.", folder.parent)
        folder = _temporary() / folder.name
    draft = folder.with_name(".draft")
    with FileLock(folder.with_name(".lock"), mode=0o666):  # replicas may start together
        try:
            if not folder.exists():
                shutil.rmtree(draft, ignore_errors=True)  # left by a process that was killed
                draft.mkdir()
                write(draft)
                _publish(draft, folder)
        except (OSError, SafetensorError) as error:
            raise ModelLoadError(
                f"Cannot write to {folder.parent}: {error}. Free some disk space, or set HF_HOME "
                "to another place."
            ) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _temporary() -> Path:
    folder = Path(tempfile.gettempdir(), f"asr-server-{user_id()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != user_id():
        raise ModelLoadError(f"{folder} is another user's. Set TMPDIR.")
    return folder


def _publish(draft: Path, folder: Path) -> None:
    for file in draft.iterdir():
        file.chmod(0o644)  # safetensors makes its files private
        with file.open("rb+") as written:
            os.fsync(written.fileno())
    draft.rename(folder)
