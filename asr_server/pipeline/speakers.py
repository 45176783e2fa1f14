"""Give each channel's words their speaker, and merge the channels in time order."""

from collections.abc import Iterable, Sequence

from asr_server.transcript import Segment


class ChannelMerger:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._held: list[Segment] = []

    def add(self, segments: Iterable[Segment], channel: int | None) -> None:
        speaker = None if channel is None else self._speaker(channel)
        self._held += (segment.spoken_by(speaker) if speaker else segment for segment in segments)
        self._held.sort(key=lambda segment: segment.start)

    def take(self, until: float) -> list[Segment]:
        """The segments that start by that sample. Another channel may yet precede later ones."""
        ready = [segment for segment in self._held if segment.start <= until]
        del self._held[: len(ready)]
        return ready

    def _speaker(self, channel: int) -> str:
        if channel < len(self._names):
            return self._names[channel]
        return chr(ord("A") + channel) if channel < 26 else str(channel + 1)
