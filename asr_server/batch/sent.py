"""Which jobs a watch has put in a server's library, where no output folder holds a record.

Without this, a restart would bring back each recording that someone has deleted there.
"""

import hashlib
from pathlib import Path

from asr_server.errors import InvalidOption


class DeletedFromLibrary(Exception):
    """The recording was sent before, and its job is gone."""


class Sent:
    """An empty file for each job, named by the server's address and the job's idempotency key."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "sent-v1"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidOption(
                f"--watch cannot note what it sends in {self._folder}: {error.strerror}. "
                "Set ASR_DATA_DIR to a folder that can be written, or add --output-dir."
            ) from None

    def mark(self, url: str, key: str) -> Path:
        return self._folder / hashlib.sha256(f"{url} {key}".encode()).hexdigest()
