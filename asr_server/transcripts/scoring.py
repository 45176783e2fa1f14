"""Error rates against reference text, after Whisper's normalisers."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import regex
from rapidfuzz.distance import Levenshtein

from asr_server.text.words import UNSPACED

Metric = Literal["WER", "CER"]


@dataclass(frozen=True)
class Score:
    """Errors against a reference. Add scores to pool them, so that long recordings count more."""

    errors: int = 0
    length: int = 0  # of the reference

    def __add__(self, other: "Score") -> "Score":
        return Score(self.errors + other.errors, self.length + other.length)

    @property
    def percent(self) -> float:
        return 100 * self.errors / max(1, self.length)


def metric_for(reference: str) -> Metric:
    """WER, or CER where most of the text is in a script without spaces."""
    unspaced = len(regex.findall(f"[{UNSPACED}]", reference))
    return "CER" if 2 * unspaced > len(regex.findall(r"\w", reference)) else "WER"


def units(text: str, language: str | None, metric: Metric = "WER") -> list[str]:
    """The normalised words, or characters."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    words = _normaliser(language == "en")(text).split()
    return words if metric == "WER" else list("".join(words))


def score(reference: str, text: str, language: str | None) -> Score:
    metric = metric_for(reference)
    expected = units(reference, language, metric)
    return Score(Levenshtein.distance(expected, units(text, language, metric)), len(expected))


@cache
def _normaliser(english: bool) -> Callable[[str], str]:
    """Whisper's normaliser, imported late: it is slow to load, and most runs score nothing."""
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    found: Callable[[str], str] = (
        EnglishTextNormalizer() if english else BasicTextNormalizer(preserve_marks=True)
    )
    return found
