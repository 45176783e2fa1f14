"""Digits that were dictated one after another, as a card's number is."""

from dataclasses import dataclass
from itertools import groupby

import regex

from asr_server.text.numbers import Draft

FEWEST_DIGITS = 4

# Whisper writes "three three three three" as "3333's".
_STRING = regex.compile(r"(?<![\d\p{Sc}]|\d[.,])\d+(?:(?:'s)?(?:[,.]? |[.,-])\d+)*+(?:'s\b)?")
_ROUND_NUMBER = regex.compile(r"[1-9]\d{0,2}(?:[,. ]?000)+|(?:19|20)\d\d")  # or a year


@dataclass(frozen=True)
class DigitString:
    start: int  # characters of the text
    end: int
    figures: str  # the text, with a figure for each word

    @property
    def digits(self) -> str:
        return "".join(filter(str.isdecimal, self.figures))

    @property
    def runs(self) -> list[str]:
        """The digits, with those that repeat together."""
        return ["".join(run) for _, run in groupby(self.digits)]

    def with_runs(self, runs: list[str]) -> str:
        """The figures, with those runs in the place of its own.

        Separators stay, since one may be a decimal point, unless every digit stands alone.
        """
        if not regex.search(r"\d\d|\d[.,]\d", self.figures):
            return "".join(runs)
        new = iter(runs)
        return str(
            regex.sub(r"(\d)(?:\D*\1)*", lambda old: _fitted(old[0], next(new)), self.figures)
        )


def _fitted(written: str, run: str) -> str:
    """The run, with the separators that were written within it."""
    digits = regex.findall(r"\D*\d", written)
    return "".join(digits[: len(run)]) + run[len(digits) :]


def digit_strings(text: str, language: str | None) -> list[DigitString]:
    """Those that seem to be dictated, as years and round numbers are not."""
    return [
        string
        for string in all_strings(text, language)
        if len(string.digits) >= FEWEST_DIGITS and not _ROUND_NUMBER.fullmatch(string.figures)
    ]


def all_strings(text: str, language: str | None) -> list[DigitString]:
    """Every number but the amounts, in figures or in words."""
    draft = Draft(text, language)
    spans = ((draft.in_original(*match.span()), match[0]) for match in _STRING.finditer(draft.text))
    return [DigitString(*span, figures) for span, figures in spans if span]


def longest_run(strings: list[DigitString]) -> int:
    return max((len(run) for string in strings for run in string.runs), default=0)
