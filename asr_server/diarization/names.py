"""What speakers are called: by a known voice, by their place in a list, or by a letter."""

from collections.abc import Sequence
from itertools import count

from asr_server.options import Options


class SpeakerNames:
    def __init__(self, options: Options) -> None:
        self._reserved = set(options.known_speaker_names)
        self._in_order: Sequence[str] = (
            () if options.known_speaker_references else options.known_speaker_names
        )
        self._given: dict[int, str] = {}

    def know(self, speaker: int, name: str) -> None:
        self._given[speaker] = name

    def of(self, speaker: int, place: int) -> str:
        """The speaker's name. `place` is in the order of first speech, or of the channels."""
        if speaker not in self._given and place < len(self._in_order):
            self._given[speaker] = self._in_order[place]
        elif speaker not in self._given:
            taken = self._reserved | set(self._given.values())
            letters = (chr(ord("A") + n) if n < 26 else str(n + 1) for n in count(place))
            self._given[speaker] = next(letter for letter in letters if letter not in taken)
        return self._given[speaker]
