"""What a watch has put in a server's library, where no output folder holds a record.

Without this, a restart would bring back each recording that someone has deleted there.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from asr_server.batch.inputs import Inputs, Item


class Sent:
    """An empty file for each sent recording. `library` is the server's address and the key."""

    def __init__(self, data_dir: Path, library: list[str], say: Callable[[str], None]) -> None:
        self._folder, self._library, self._say = data_dir / "sent-v1", library, say
        self._marks: dict[Item, Path] = {}  # named before sending, since a file may then change

    def left_out_of(self, inputs: Inputs) -> Inputs:
        self._marks = {}
        for item in inputs.items:
            with suppress(OSError):  # the run says why it cannot be read
                facts = json.dumps([*self._library, os.path.abspath(item.path), *item.stamp()])
                self._marks[item] = self._folder / hashlib.sha256(facts.encode()).hexdigest()
        sent = {item for item, mark in self._marks.items() if os.path.exists(mark)}
        inputs.skipped["sent before"] = len(sent)
        return replace(inputs, items=[item for item in inputs.items if item not in sent])

    def note(self, items: Iterable[Item]) -> None:
        try:
            for item in self._marks.keys() & items:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._marks[item].touch()
        except OSError as error:
            self._say(
                f"Warning: {self._folder} cannot be written: {error.strerror}. After a restart, "
                "deleted recordings would be sent again. Set ASR_DATA_DIR, or add --output-dir."
            )
