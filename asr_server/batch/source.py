"""A recording's file, and whether it has changed."""

import time

from asr_server.batch.inputs import Item

SETTLING_SECONDS = 2.0  # a file that was written more recently is watched for this long


class Source:
    """A recording as it was when the run began. Raises OSError where it cannot be read."""

    def __init__(self, item: Item) -> None:
        self._item = item
        self._size_and_time = self._item.stamp()[:2]

    def has_changed(self) -> bool:
        """Whether it has changed since the run began, as one does that is being written."""
        return self._item.stamp()[:2] != self._size_and_time

    @property
    def seconds_until_settled(self) -> float:
        if not self._size_and_time:
            return 0
        age = time.time() - self._size_and_time[1] / 1e9
        return min(SETTLING_SECONDS, max(0, SETTLING_SECONDS - age))
