"""What the model wrote for a window."""

from dataclasses import dataclass, replace
from statistics import fmean

from asr_server.audio.window import Window
from asr_server.models.tokens.base import Encoded
from asr_server.sampling import FinishReason, loop_period
from asr_server.transcript import Token


@dataclass(frozen=True)
class Hypothesis:
    """One decoding of a window."""

    tokens: tuple[Token, ...]
    finish_reason: FinishReason
    language: str | None
    temperature: float

    @property
    def text(self) -> str:
        return " ".join(b"".join(t.data for t in self.tokens).decode(errors="ignore").split())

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
    audio: Encoded
    hypothesis: Hypothesis
    is_noise: bool = False  # the hypothesis is not to be used
