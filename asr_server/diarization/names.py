"""What speakers are called: by a known voice, by their place in a list, or by a letter."""

from collections.abc import Container, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from asr_server.options import Options


class Speaker(NamedTuple):
    channel: int | None  # None where the channels are mixed
    voice: int = 0  # of those on the channel, counted from the one that is heard most


def letters(taken: Container[str], first: int = 0) -> Iterator[str]:
    """A to Z, and then 27 and so on."""
    every = (chr(ord("A") + n) if n < 26 else str(n + 1) for n in count(first))
    return (letter for letter in every if letter not in taken)


class SpeakerNames:
    def __init__(self, options: Options) -> None:
        self._reserved = set(options.known_speaker_names)
        self._in_order: Sequence[str] = (
            () if options.known_speaker_references else options.known_speaker_names
        )
        self._places: dict[Speaker, int] = {}
        self._given: dict[Speaker, str] = {}

    def know(self, speaker: Speaker, name: str) -> None:
        self._given[speaker] = name

    def reserve(self, channels: Sequence[int]) -> None:
        """Give each channel's place to its main voice. Unused channels need not have names."""
        self._places |= {Speaker(channel): channel for channel in channels}
        if len(self._in_order) == len(channels):
            self._given |= zip(map(Speaker, channels), self._in_order, strict=True)

    def place_alone(self, speaker: Speaker, channel: int) -> None:
        """Give a recording's only speaker the name of the channel they are on, if it has one."""
        if channel < len(self._in_order):
            self.know(speaker, self._in_order[channel])

    def of(self, speaker: Speaker) -> str:
        """The speaker's name. One who has no place yet takes the next."""
        place = self._places.setdefault(speaker, max(self._places.values(), default=-1) + 1)
        if speaker not in self._given and place < len(self._in_order):
            self._given[speaker] = self._in_order[place]
        elif speaker not in self._given:
            taken = self._reserved | set(self._given.values())
            self._given[speaker] = next(letters(taken, place))
        return self._given[speaker]
