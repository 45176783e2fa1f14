"""Find the numbers in a text, whether they are figures or spelt out."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import regex
from icu4py.messageformat import MessageFormat
from text_to_num import find_numbers

from asr_server.text.words import Edit, bare

# The languages in which text2num reads numbers that are spelt out.
SPELT_LANGUAGES = frozenset({"da", "de", "en", "es", "fr", "it", "nl", "pt"})
LONGEST_PAUSE_SECONDS = 2.0  # within a spoken number

_PIECE = regex.compile(r"\p{L}+(?:[-'’]\p{L}+)*|.", regex.DOTALL)
_FIGURE = regex.compile(r"\W*(?:\p{Lu}{2,4}-?)?\d")
_DIGIT_WORD = r"(?:zero|oh|one|two|three|four|five|six|seven|eight|nine)"
# "Oh" is a zero only beside other digits, and where no comma makes it an exclamation.
_OH = regex.compile(rf"\boh(?= {_DIGIT_WORD}\b)|(?<=\b{_DIGIT_WORD} )oh(?=[,.?]|$)")


@dataclass(frozen=True)
class _Piece:
    """A word or any other character, in the form that text2num asks for."""

    word: str

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: "_Piece") -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return False


class Draft:
    """A text with a figure in the place of each number that is spelt out."""

    def __init__(self, original: str, language: str | None) -> None:
        self.text = ""
        # The start and the end of each such figure, as places in this text and in the original.
        self._borders = [(0, 0)]
        for start, end, figure in _as_figures(original, language):
            self.text += original[self._borders[-1][1] : start] + figure
            self._borders += [(len(self.text) - len(figure), start), (len(self.text), end)]
        self.text += original[self._borders[-1][1] :]

    def in_original(self, start: int, end: int) -> tuple[int, int] | None:
        """The same range in the original. None if it starts or ends inside such a figure."""
        places = []
        for place in (start, end):
            number = bisect_right(self._borders, place, key=lambda border: border[0]) - 1
            own, original = self._borders[number]
            if number % 2 and place > own:
                return None
            places.append(original + place - own)
        return places[0], places[1]


def formatted(style: str, value: float, language: str) -> str:
    """A number in one of ICU's styles, by the language's rules, with plain spaces."""
    text = MessageFormat(f"{{n,{style}}}", language).format({"n": value})
    return " ".join(text.split())


def _as_figures(text: str, language: str | None) -> Iterator[Edit]:
    """The figure for each number that is spelt out, in order. Millions keep their word."""
    if language not in SPELT_LANGUAGES:
        return
    zeros = {found.start() for found in _OH.finditer(text)} if language == "en" else ()
    found = list(_PIECE.finditer(text))
    pieces = [_Piece("zero" if piece.start() in zeros else piece[0]) for piece in found]
    for number in find_numbers(pieces, language, 0):
        first, last = found[number.start], found[number.end - 1]
        start, figure, scale = first.start(), number.text, _value(last[0], language)
        if language == "en" and _value(first[0], language) >= 100:
            if not regex.search(r"(?i)(?<!half )\ba $", text[max(0, start - 8) : start]):
                continue  # "a few hundred"
            start -= len("a ")
        elif first is last and (scale in (100, 1000) or (scale == 1 and language != "en")):
            continue  # "ein paar hundert", or an article
        elif _value(first[0], language) >= 10**6 and language in ("de", "nl", "da"):
            continue  # text2num leaves the article out of "eine Million zweihunderttausend"
        if scale >= 10**6 and not number.is_ordinal:
            if first is last or number.value >= 1000 * scale:
                continue
            figure = f"{number.value / scale:g} {last[0]}"
        yield Edit(start, last.end(), figure)


def digits_of(text: str, language: str | None) -> str:
    """The digits of all its numbers, however they are written."""
    return "".join(filter(str.isdecimal, Draft(text, language).text))


def is_figure(word: str) -> bool:
    """Whether the word is a number in digits, as "$1,250.40" and "AB7429" are."""
    return bool(_FIGURE.match(word))


def is_number(word: str, language: str | None) -> bool:
    """Whether the word is a figure, or could be a part of a number that is spelt out."""
    if is_figure(word):
        return True
    words = _number_words(language or "en")
    return any(bare(part) in words for part in word.split("-")) or (
        language in SPELT_LANGUAGES and _value(word.strip(" .,;:!?"), language) > 0
    )


def _value(word: str, language: str) -> float:
    return next((number.value for number in find_numbers([_Piece(word)], language, 0)), 0)


@cache
def _number_words(language: str) -> frozenset[str]:
    values = [*range(20), *range(20, 100, 10), *(10**power for power in range(2, 10))]
    spelt = " ".join(formatted("spellout", value, language) for value in values)
    # Chinese and Japanese write each part of a number as a character, which counts as a word.
    return frozenset(map(bare, regex.findall(r"\p{Han}|[^\s\p{Han}]+", spelt)))
