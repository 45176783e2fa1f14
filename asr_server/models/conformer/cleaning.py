"""Mend what conformers are known to write badly. No model is needed."""

from collections.abc import Iterator, Sequence
from functools import partial

import regex

from asr_server.text.numbers import Draft
from asr_server.text.words import Edit, ends_sentence, split_words
from asr_server.transcript import Segment
from asr_server.transcripts.editing.rewriting import TracedText, rewritten

FEWEST_WORDS_WITH_A_CAPITAL = 12  # fewer may be the middle of a sentence

# "Um" is a word in German and Portuguese, and "er" in German, Dutch and Danish.
_FILLERS = {
    "en": "u+m+|u+h+m*|erm?",
    "de": "ä+h+m*|ö+h+m*",
    "fr": "h?euh+",
    "nl": "uh+m*|eh+m*",
    "es": "e+h+m+|e+m+",
    "it": "e+h+m+",
    "sv": "öh+m*",
    "da": "øh+m*",
    "pl": "y{2,}|e{2,}",
    "ru": "э+м*(?:-э+)*",
}
_MARKS = ",.?!;:…、。"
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
    fillers = None if verbatim or not is_plain else _FILLERS.get(language or "")
    change = partial(_clean, fillers, language)
    return tuple(each for each in rewritten(segments, change) if any(map(str.isalnum, each.text)))


def _clean(fillers: str | None, language: str | None, text: TracedText) -> None:
    if fillers:
        text.edit(_without_fillers(text.characters, fillers))
    text.edit(_without_stray_marks(text.characters))
    if language == "en":
        text.edit(_digits_in_figures(text.characters))
    text.edit(_with_capitals(text.characters, language))


def _without_fillers(text: str, fillers: str) -> Iterator[Edit]:
    """A filler takes its own punctuation with it, and leaves its capital to the next word."""
    # "ER" is an abbreviation, and "uh-huh" and "uh oh" are words.
    one = rf"(?<![\w'’-])(?!\p{{Lu}}{{2}})(?i:{fillers})(?![\w'’-]|[.@]\w| (?:huh|oh)\b)"
    for found in regex.finditer(rf"(,? )?((?:{one}([{_MARKS}]*) ?)+)(\w)?", text):
        before, said, marks, following = found.groups("")
        start, end = found.start(), found.end(2)
        opens_sentence = not start or ends_sentence(text[max(0, start - 12) : start])
        if opens_sentence:
            capital = following.upper() if said[0].isupper() else following
            if end > found.start(2):
                yield Edit(found.start(2), end, "")
            if capital != following:
                yield Edit(end, end + 1, capital)
        elif ends_sentence(marks):
            yield Edit(start, start + 1, marks[0] if before else "")
            yield Edit(start + 1, found.start(2) + len(said.rstrip()), "")
        else:
            yield Edit(found.start(2), end, "")


def _without_stray_marks(text: str) -> Iterator[Edit]:
    """Of marks in a row, the first that ends a sentence stays. An ellipsis is left alone."""
    mark = f"[{_MARKS}]"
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
        if _HALF_WRITTEN.search(found[0]) and len(digits) >= 4:
            yield Edit(found.start(), found.end(), digits)


def _with_capitals(text: str, language: str | None) -> Iterator[Edit]:
    """A window may open in mid-sentence, so its first word changes only if it has no capital."""
    start, opens_sentence = 0, text.islower()
    for word in split_words(text):
        letter = regex.search(r"\w", word)
        is_pronoun = language == "en" and regex.match(r" ?i(?![\w.-])", word)
        if letter and word.islower() and (opens_sentence or is_pronoun) and "@" not in word:
            yield Edit(start + letter.start(), start + letter.end(), letter[0].upper())
        start, opens_sentence = start + len(word), ends_sentence(word)
        if _ABBREVIATION.search(word[:-1]) or regex.search(r'(?:\d\.|\.\.|…|["”»])$', word):
            opens_sentence = False
