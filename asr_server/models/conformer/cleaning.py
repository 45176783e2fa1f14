"""Mend what conformers are known to write badly. No model is needed."""

from collections.abc import Iterator, Sequence
from functools import partial

import regex

from asr_server.text.fillers import MARKS, without_fillers
from asr_server.text.numbers import Draft
from asr_server.text.words import Edit, ends_sentence, split_words
from asr_server.transcript import Segment
from asr_server.transcripts.editing.rewriting import TracedText, rewritten

FEWEST_WORDS_WITH_A_CAPITAL = 12  # fewer may be the middle of a sentence

_ABBREVIATION = regex.compile(r"(?ir)(?:\.\w|\b(?:etc|inc|ltd|co|[js]r|usw))$")
_DIGIT_WORD = r"zero|one|two|three|four|five|six|seven|eight|nine"
_NUMBER_WORD = (
    rf"{_DIGIT_WORD}|ten|eleven|twelve|[a-z]+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_HALF_WRITTEN = regex.compile(
    rf"""(?ix) \d-?\ ?(?:{_NUMBER_WORD})(?![a-z]|-[a-z]) | \b(?:{_NUMBER_WORD})-?\ ?\d
    | \d(?!(?:st|nd|rd|th)s?\b)(?:[a-z]*(?:th|ty|teen|nd|red))\b"""
)
_MIXED_DIGITS = regex.compile(
    rf"(?i)(?<![\w.,])(?:(?:{_DIGIT_WORD}|\d)[- ]*)+(?:{_DIGIT_WORD}|\d)\b"
)


def has_half_written_number(text: str, language: str | None) -> bool:
    """Whether a number is partly in figures and partly in words, as "7 thirty" is."""
    return language == "en" and bool(_HALF_WRITTEN.search(text))


def lacks_capitals(text: str) -> bool:
    return text.islower() and len(text.split()) >= FEWEST_WORDS_WITH_A_CAPITAL


def cleaned(segments: Sequence[Segment], verbatim: bool) -> tuple[Segment, ...]:
    """A window's segments, of which any that is left with no word goes."""
    if not segments:
        return ()
    language = segments[0].language
    is_plain = all(segment.language == language for segment in segments)
    change = partial(_clean, is_plain and not verbatim, language)
    return tuple(each for each in rewritten(segments, change) if any(map(str.isalnum, each.text)))


def _clean(drops_fillers: bool, language: str | None, text: TracedText) -> None:
    if drops_fillers:
        text.edit(without_fillers(text.characters, language))
    text.edit(_without_stray_marks(text.characters))
    if language == "en":
        text.edit(_digits_in_figures(text.characters))
    text.edit(_with_capitals(text.characters, language))


def _without_stray_marks(text: str) -> Iterator[Edit]:
    """Of marks in a row, the first that ends a sentence stays. An ellipsis is left alone."""
    mark = f"[{MARKS}]"
    for found in regex.finditer(
        rf"^ ?(?:{mark} ?|- )+(?!\d)| ?{mark}(?: ?{mark})+| [,.](?!\w)", text
    ):
        marks = found[0].replace(" ", "")
        is_abbreviated = marks[0] == "." and _ABBREVIATION.search(text, 0, found.start())
        if not found.start():
            yield Edit(found.start(), found.end(), "")
        elif marks not in ("...", "?!") and not (is_abbreviated and marks[1:] in (",", "?")):
            kept = found.start() + found[0].index(next(filter(ends_sentence, marks), marks[0]))
            edits = (Edit(found.start(), kept, ""), Edit(kept + 1, found.end(), ""))
            yield from (edit for edit in edits if edit.start < edit.end)


def _digits_in_figures(text: str) -> Iterator[Edit]:
    """Dictated digits, of which some came as words, all in figures."""
    for found in _MIXED_DIGITS.finditer(text):
        spaced = regex.sub(rf"(?i){_DIGIT_WORD}", r" \g<0>, ", found[0])
        digits = regex.sub(r"\D", "", Draft(spaced, "en").text)
        # "In 2019 two people" has two numbers.
        is_one = len(found[0].split()) >= 4 or regex.search(r"(?i)\d[a-z]|[a-z]\d", found[0])
        if is_one and _HALF_WRITTEN.search(found[0]) and len(digits) >= 4:
            yield Edit(found.start(), found.end(), digits)


def _with_capitals(text: str, language: str | None) -> Iterator[Edit]:
    """A window may open in mid-sentence, so its first word changes only if it has no capital."""
    if language != "en" and not text.islower():
        return  # a full stop may end one of its abbreviations
    start, opens_sentence = 0, text.islower()
    for word in split_words(text):
        letter = regex.search(r"\w", word)
        is_pronoun = language == "en" and regex.match(r" ?i(?![\w.-])", word)
        if letter and word.islower() and (opens_sentence or is_pronoun) and "@" not in word:
            yield Edit(start + letter.start(), start + letter.end(), letter[0].upper())
        start, opens_sentence = start + len(word), ends_sentence(word)
        if _ABBREVIATION.search(word[:-1]) or regex.search(r'(?:\d\.|\.\.|…|["”»])$', word):
            opens_sentence = False
