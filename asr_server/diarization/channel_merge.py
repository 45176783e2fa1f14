"""Merge the segments of a recording's channels in time order."""

from collections.abc import Iterable

from asr_server.transcript import Segment


class ChannelMerger:
    def __init__(self) -> None:
        self._held: list[Segment] = []

    def add(self, segments: Iterable[Segment]) -> None:
        self._held += segments
        self._held.sort(key=lambda segment: segment.start)

    def take(self, until: float) -> list[Segment]:
        """The segments that start by that sample. Another channel may yet precede later ones."""
        ready = [segment for segment in self._held if segment.start <= until]
        del self._held[: len(ready)]
        return ready
