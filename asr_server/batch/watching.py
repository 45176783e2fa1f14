"""Tell when the recordings in some folders have arrived or changed, by looking every few seconds.

File systems' own notices miss what another machine writes to a shared folder.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf

from asr_server.batch.inputs import Inputs, Item
from asr_server.errors import InvalidOption

LOOK_EVERY_SECONDS = 2
RESTING_SHARE = 10  # times as long as a look took, for a large archive
RETRY_SECONDS = 60  # after a run that was cut short


class Watcher:
    def __init__(self, collect: Callable[[], Inputs], say: Callable[[str], None]) -> None:
        self._collect, self._say = collect, say
        self._seen: dict[Item, list[int]] = {}  # each recording's stamp at the last look
        self._handled: dict[Item, list[int]] = {}
        self._failed: dict[Item, float] = {}  # when each is tried again, by time.monotonic
        self._failures: Counter[Item] = Counter()

    def batches(self, with_finished: bool) -> Iterator[Inputs]:
        """The inputs, whenever some are new and have stopped growing. It never ends.

        A run that writes files needs the finished ones too, to keep their names apart.
        """
        while True:
            started = time.monotonic()
            inputs, before = self._look(), self._seen
            rest = max(LOOK_EVERY_SECONDS, RESTING_SHARE * (time.monotonic() - started))
            self._seen = _stamps(inputs.items)
            still = [item for item, stamp in self._seen.items() if before.get(item) == stamp]
            new = {item for item in still if self._handled.get(item) != self._seen[item]}
            if new := new | {item for item in still if self._failed.get(item, inf) < started}:
                self._failed = {item: at for item, at in self._failed.items() if item not in new}
                self._handled = {item: self._seen[item] for item in still}
                wanted = (item for item in still if with_finished or item in new)
                yield replace(inputs, items=[item for item in wanted if item not in self._failed])
            time.sleep(rest)

    def note_failures(self, items: list[Item]) -> None:
        """Each is tried again when it changes, or after a wait that grows fourfold."""
        self._failures.update(items)
        for item in items:
            self._failed[item] = time.monotonic() + RETRY_SECONDS * 4 ** self._failures[item]

    def try_again(self, items: list[Item]) -> None:
        for item in items:
            self._handled.pop(item, None)
        time.sleep(RETRY_SECONDS)

    def _look(self) -> Inputs:
        try:
            return self._collect()
        except InvalidOption as error:  # such as a shared folder that is away for a while
            if self._seen:
                self._say(f"Warning: {error}")
            return Inputs()


def _stamps(items: list[Item]) -> dict[Item, list[int]]:
    """A file with no bytes has only just been made."""
    stamps = {}
    for item in items:
        with suppress(OSError):
            if (stamp := item.stamp())[0]:
                stamps[item] = stamp
    return stamps
