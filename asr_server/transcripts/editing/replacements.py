"""Apply a caller's `replacements` to timed text, with a bounded amount of work."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from asr_server.errors import InvalidOption
from asr_server.text.words import Edit, is_whole_word
from asr_server.transcript import Segment, Transcript
from asr_server.transcripts.editing.rewriting import TracedText, rewritten

# Replacements can feed each other, and double the text at each step. So each match costs the
# characters that it writes. All together may cost this much, and some more for each character.
ALLOWANCE, ALLOWANCE_PER_CHARACTER = 5000, 8


class Replacer:
    """Applies replacements to one transcript. Each is exact, of whole words, and made in order."""

    def __init__(self, replacements: Iterable[tuple[str, str]]) -> None:
        self._replacements = [(old, " ".join(new.split())) for old, new in replacements]
        self._allowance = ALLOWANCE
        self.has_work = bool(self._replacements)

    def apply(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        """The segments with their new words, which take the old ones' time. Empty ones go."""
        return rewritten(segments, self._replace_in) if self.has_work else tuple(segments)

    def _replace_in(self, text: TracedText) -> None:
        earned = ALLOWANCE_PER_CHARACTER * len(text.characters)
        self._allowance = min(self._allowance, ALLOWANCE) + earned
        for old, new in self._replacements:
            if old in text.characters and (starts := self._find(old, new, text.characters)):
                text.edit(Edit(start, start + len(old), new) for start in starts)

    def _find(self, old: str, new: str, text: str) -> list[int]:
        starts, at = [], 0
        while (at := text.find(old, at)) >= 0:
            is_match = is_whole_word(text, at, at + len(old))
            self._allowance -= 1 + (len(new) if is_match else 0)
            if self._allowance < 0:
                raise InvalidOption(
                    "replacements make the text far too long. Check that they do not feed each "
                    "other.",
                    "replacements",
                )
            if is_match:
                starts.append(at)
            at += len(old) if is_match else 1
        return starts


def with_replacements(
    transcript: Transcript, replacements: Iterable[tuple[str, str]]
) -> Transcript:
    return replace(transcript, segments=Replacer(replacements).apply(transcript.segments))
