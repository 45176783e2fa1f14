"""A recording's file, and whether it has changed."""

import time

from asr_server.batch.files import digest_of_stream, stamp_of
from asr_server.batch.inputs import Item

SETTLING_SECONDS = 2.0  # a file that was written more recently is watched for this long


class Source:
    """A recording as it was when the run began. Raises OSError where it cannot be read."""

    def __init__(self, item: Item) -> None:
        self._item = item
        self._size_and_time = self.stamp()[:2]
        self.identity: tuple[list[int], str] | None = None  # set if it is transcribed

    def stamp(self) -> list[int]:
        return [] if self._item.spool else stamp_of(self._item.path)

    def digest(self) -> str:
        with self._item.open() as file:
            return digest_of_stream(file)

    def identify(self) -> None:
        """Note its stamp and digest before it is transcribed, so that a later change shows."""
        self.identity = (self.stamp(), self.digest())

    def has_changed(self) -> bool:
        """Since the run began, as a file does that is still being written."""
        return self.stamp()[:2] != self._size_and_time

    @property
    def seconds_until_settled(self) -> float:
        if not self._size_and_time:
            return 0
        age = time.time() - self._size_and_time[1] / 1e9
        return min(SETTLING_SECONDS, max(0, SETTLING_SECONDS - age))
