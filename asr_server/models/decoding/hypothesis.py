"""What the model wrote for a window."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from statistics import fmean

from asr_server.audio.window import Window
from asr_server.models.decoding.encoding import Encoding
from asr_server.sampling import FinishReason, loop_period
from asr_server.text.digit_strings import DigitString, digit_strings
from asr_server.text.words import Edit
from asr_server.transcript import Token


@dataclass(frozen=True)
class Hypothesis:
    """One decoding of a window."""

    tokens: tuple[Token, ...]
    finish_reason: FinishReason
    language: str | None
    temperature: float

    @property
    def spelling(self) -> str:
        """The text with its spaces as they came."""
        return b"".join(token.data for token in self.tokens).decode(errors="ignore")

    @property
    def text(self) -> str:
        return " ".join(self.spelling.split())

    @cached_property
    def digit_strings(self) -> list[DigitString]:
        """Their places are in `spelling`."""
        return digit_strings(self.spelling, self.language)

    @property
    def logprob(self) -> float:
        """The mean over the tokens."""
        return fmean(token.logprob for token in self.tokens) if self.tokens else -10.0

    @property
    def complete(self) -> bool:
        return self.finish_reason == "stop"

    @property
    def has_words(self) -> bool:
        return any(character.isalnum() for character in self.text)

    def edited(self, edit: Edit, tokens_of: Callable[[str, float], list[Token]]) -> "Hypothesis":
        """With an edit to `spelling`. The tokens that it touches give way to new ones."""
        data = accumulate((token.data for token in self.tokens), initial=b"")
        places = [len(each.decode(errors="ignore")) for each in data]
        first = places.index(places[bisect_right(places, edit.start) - 1])
        end, old = bisect_left(places, edit.end), self.spelling
        text = old[places[first] : edit.start] + edit.text + old[edit.end : places[end]]
        new = tokens_of(text, fmean(token.logprob for token in self.tokens[first:end]))
        return replace(self, tokens=(*self.tokens[:first], *new, *self.tokens[end:]))

    def without_loop(self) -> "Hypothesis":
        """If an unfinished hypothesis ends in a loop, only the loop's first round is kept."""
        ids = [token.id for token in self.tokens]
        period = 0 if self.complete else loop_period(ids)
        end = len(ids)
        while period and end > period and ids[end - 1] == ids[end - 1 - period]:
            end -= 1
        return replace(self, tokens=self.tokens[:end])


@dataclass(frozen=True)
class Decoded:
    """A window with its encoding and the best hypothesis so far."""

    window: Window
    audio: Encoding
    hypothesis: Hypothesis
    is_noise: bool = False  # the hypothesis is not to be used
    is_counted: bool = False  # its runs of one digit were counted from the audio
