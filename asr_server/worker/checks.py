"""Heuristics that judge what a model wrote against what was heard."""

from dataclasses import dataclass, replace
from statistics import fmean

from rapidfuzz.utils import default_process

from asr_server.families.base import Encoded
from asr_server.sampling import FinishReason, loop_period
from asr_server.text import split_words
from asr_server.transcript import Token
from asr_server.window import Window

SURE_OF_SPEECH = 0.72  # the detector gives speech 0.85 or more, music and babble about 0.55
SURE_OF_LANGUAGE = 0.8  # turbo gives speech in loud noise 0.9 or more, and noise alone 0.7 or less
GUESSING = -1  # a mean log-probability
FEWEST_TOKENS_PER_SECOND = 1.2  # of detected speech; slow English has about 2.5
SHORTEST_REPEAT = 4  # words; fewer count where they are most of the text


@dataclass(frozen=True)
class Attempt:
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
        return fmean(token.logprob for token in self.tokens) if self.tokens else -10.0

    @property
    def complete(self) -> bool:
        return self.finish_reason == "stop"

    @property
    def has_words(self) -> bool:
        return any(character.isalnum() for character in self.text)

    def without_loop(self) -> "Attempt":
        """With one round kept of any loop that it ends in."""
        ids = [token.id for token in self.tokens]
        period = loop_period(ids)
        end = len(ids)
        while period and end > period and ids[end - 1] == ids[end - 1 - period]:
            end -= 1
        return replace(self, tokens=self.tokens[:end])


def is_noise(window: Window, audio: Encoded, attempt: Attempt) -> bool:
    """The detector passes some music and babble. It takes two witnesses to throw text away."""
    if window.speech_confidence >= SURE_OF_SPEECH:
        return _hears_nobody(audio, 0.6) and attempt.logprob < GUESSING  # Whisper's own rule
    fluent = attempt.complete and attempt.has_words and attempt.logprob > -0.8
    return _hears_nobody(audio, 0.5) or not fluent or is_sparse(window, attempt)


def _hears_nobody(audio: Encoded, threshold: float) -> bool:
    if audio.no_speech_prob is not None:
        return audio.no_speech_prob > threshold
    return max(audio.languages.values(), default=1) < SURE_OF_LANGUAGE


def wants_full_context(window: Window, audio: Encoded, attempt: Attempt) -> bool:
    """Short context understates `no_speech_prob`, so a guess cannot be judged with it."""
    guessed = attempt.has_words and attempt.logprob < GUESSING
    return audio.short and (guessed or wants_second_opinion(window, attempt))


def is_suspect(window: Window, attempt: Attempt) -> bool:
    return not attempt.complete or is_sparse(window, attempt)


def wants_second_opinion(window: Window, attempt: Attempt) -> bool:
    return is_suspect(window, attempt) or repeats(attempt)


def repeats(attempt: Attempt) -> bool:
    """Some words come twice in a row. People do that, but so does a misled model."""
    words = [default_process(word) for word in split_words(attempt.text)]
    return any(
        words[start : start + size] == words[start + size : start + 2 * size]
        for size in range(max(1, min(SHORTEST_REPEAT, len(words) // 3)), len(words) // 2 + 1)
        for start in range(len(words) - 2 * size + 1)
        if words[start] == words[start + size]
    )


def is_sparse(window: Window, attempt: Attempt) -> bool:
    """Too little text for the speech: the model has probably skipped a sentence."""
    if not attempt.has_words:
        return window.speech_seconds > 1
    return len(attempt.tokens) < FEWEST_TOKENS_PER_SECOND * (window.speech_seconds - 2)
