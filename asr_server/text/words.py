"""Rules about text that depend on its script."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex
import sentencex
import wcwidth

# Scripts that put no spaces between words, with their punctuation. Korean does use spaces.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u3000-\u303f\u30fb\u30fc\uff00-\uff65"
)
_UNSPACED_END = regex.compile(rf"[{UNSPACED}]\p{{P}}*$")
_UNSPACED_START = regex.compile(rf"\p{{P}}*[{UNSPACED}]")
_WIDE_PUNCTUATION = "。，、！？；："

_CLASSES = {
    "LETTER": r"[\p{L}\p{N}]",
    "OTHER": r"[^\p{L}\p{N}]",
    "SIGN": r"[^\p{L}\p{N}\s]",
    "OPENING": r"[\p{Ps}\p{Pi}¿¡]",
    "UNSPACED": f"[{UNSPACED}]",
}
# The classes are written out, because each call of a named group costs as much as all before it.
_WORD = regex.compile(
    r"""
    {OTHER}*  # the space, and whatever opens the word
    (?: (?={UNSPACED}) {LETTER}
      | (?: (?!{UNSPACED}) (?: {LETTER} | {SIGN} (?!{UNSPACED}) (?={LETTER}) ) | \p{{M}} )++
    )
    (?: (?!{OPENING}) {SIGN} | \s (?!{OPENING}) {SIGN}++ (?=\s) | {OTHER}++$ )*+  # closing
    """.format_map(_CLASSES),
    regex.VERBOSE,
)
_LETTER = regex.compile(r"[\p{L}\p{N}]")
_INSIDE_WORD = regex.compile(rf"(?V1)(?<=[\w--[{UNSPACED}]])[\w--[{UNSPACED}]]")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"'\s]*$")
_CLAUSE_END = regex.compile(r"[\p{Terminal_Punctuation}…–—][\p{Pe}\p{Pf}\"'\s]*$")
_ABBREVIATION = regex.compile(r"(?:Mrs?|Ms|Dr|St|Prof|Sra?|Mme|vs|\p{Lu}|(?:\p{L}\.)+\p{L})\.")
_ORDINAL = regex.compile(r"\d{1,3}\.")
# The languages that write an ordinal as a number and a full stop.
_ORDINAL_LANGUAGES = {
    "bs", "cs", "da", "de", "et", "eu", "fi", "fo", "hr", "hu", "is", "lb", "lv", "nn", "no", "pl",
    "sk", "sl", "sr", "tr",
}  # fmt: skip


class Edit(NamedTuple):
    """New text for a range of characters."""

    start: int
    end: int
    text: str


def separator(before: str, after: str) -> str:
    """What belongs between two pieces of a transcript: a space, or nothing."""
    if not before or not after or before[-1] in _WIDE_PUNCTUATION:
        return ""
    return "" if _UNSPACED_END.search(before[-8:]) and _UNSPACED_START.match(after) else " "


def spaced(pieces: Iterable[str], before: str = "") -> Iterator[str]:
    """Each piece with its separator in front. Streamed and final text both come from this."""
    for piece in pieces:
        yield separator(before, piece) + piece
        before = piece or before


def join(pieces: Iterable[str]) -> str:
    return "".join(spaced(pieces))


def split_words(text: str) -> list[str]:
    """Pieces that add up to `text`: words, or single characters in scripts without spaces."""
    if not _LETTER.search(text):  # the pattern would try every place in it, and fail slowly
        return [text] if text else []
    return [found[0] for found in _WORD.finditer(text)]


def ends_sentence(word: str, following: str = "", language: str | None = None) -> bool:
    return bool(_SENTENCE_END.search(word)) and not is_abbreviated(word, following, language)


def is_abbreviated(word: str, following: str = "", language: str | None = None) -> bool:
    """Whether its full stop marks an abbreviation or an ordinal, in a sentence that goes on."""
    word, following = word.strip(), following.strip()
    if not word.endswith(".") or word.endswith(".."):
        return False
    if not following:
        return bool(_ABBREVIATION.fullmatch(word))
    if language in _ORDINAL_LANGUAGES and _ORDINAL.fullmatch(word):
        return True
    if following[0].islower() and len(word) <= 5:
        return True
    if (language or "en") == "en" and word.lower() in ("no.", "i.", "am."):  # so common in speech
        return following[0].isdigit()
    return len(sentencex.segment(language or "en", f"x {word} {following} x")) == 1


def ends_clause(word: str) -> bool:
    return bool(_CLAUSE_END.search(word))


def columns(text: str) -> int:
    """Wide characters count double, and combining marks not at all."""
    return len(text) if text.isascii() else wcwidth.width(text, control_codes="ignore")


def may_part(word: str, following: str) -> bool:
    """Whether a segment may end between two words: joining must give back the very same text."""
    return separator(word, following.strip()) + following.strip() == following


def bare(text: str) -> str:
    """Letters and digits only, in one case: for comparing two transcripts of the same speech."""
    return "".join(filter(str.isalnum, text.casefold()))


def is_whole_word(text: str, start: int, end: int) -> bool:
    """Whether that part of the text cuts no word, in the scripts that mark their words."""
    return not _INSIDE_WORD.match(text, start) and not _INSIDE_WORD.match(text, end)


def tidy(text: str) -> str:
    """On one line. JSON and file names can carry lone surrogates, which no tokenizer takes."""
    return " ".join(regex.sub(r"\p{Cc}", " ", text.encode(errors="ignore").decode()).split())
