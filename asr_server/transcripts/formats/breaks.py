"""How much it hurts to end a line or a cue between two words, by the language's rules."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, pairwise

import budoux
import regex
from icu4py.breakers import LineBreaker, WordBreaker

from asr_server.text.function_words import leading_words, phrase_openers
from asr_server.text.words import bare, ends_clause, ends_sentence, is_abbreviated
from asr_server.transcript import SAMPLE_RATE, Word

AFTER_SENTENCE, AFTER_CLAUSE, BEFORE_PHRASE, ANYWHERE = 0.0, 1.5, 3.5, 5.0
AFTER_LEADING_WORD, AFTER_ABBREVIATION, INSIDE_WORD, FORBIDDEN = 25.0, 100.0, 200.0, 400.0
FULL_PAUSE = SAMPLE_RATE // 2  # it takes this much off a break's cost:
PAUSE_SHARE = 0.5

_POSSESSIVE = regex.compile(r"(?<!\b(it|that|he|she|there|here|what|who|let))['’]s$", regex.I)


def break_costs(words: Sequence[Word], language: str | None) -> list[float]:
    """The cost of a break at each place, from before the first word to after the last."""
    text = "".join(word.text for word in words)
    locale = regex.sub("[^a-z]", "", language or "")[:3] or "en"
    allowed = _ends(LineBreaker(text, f"{locale}@lb=strict"))
    is_japanese = language == "ja" or regex.search(r"\p{Hiragana}", text)
    whole = _ends(_japanese().parse(text) if is_japanese else WordBreaker(text, locale))
    costs = [0.0]
    for end, (word, following) in zip(
        accumulate(len(word.text) for word in words), pairwise(words), strict=False
    ):
        has_space = following.text[0].isspace()
        if end + has_space not in allowed:
            costs.append(FORBIDDEN)
        elif not has_space and end not in whole and not ends_clause(word.text):
            costs.append(INSIDE_WORD)
        else:
            costs.append(_cost(word, following, language))
    return [*costs, 0.0]


def _cost(word: Word, following: Word, language: str | None) -> float:
    if is_abbreviated(word.text, following.text, language):
        return AFTER_ABBREVIATION
    if ends_sentence(word.text, following.text, language):
        return AFTER_SENTENCE
    leading, openers = leading_words(language or "en"), phrase_openers(language or "en")
    is_possessive = (language or "en") == "en" and _POSSESSIVE.search(word.text)
    if is_possessive or word.text.strip().lower().rstrip(",") in leading:
        cost = AFTER_LEADING_WORD / (2 if ends_clause(word.text) else 1)
    elif ends_clause(word.text):
        cost = AFTER_CLAUSE
    else:
        cost = BEFORE_PHRASE if bare(following.text) in openers else ANYWHERE
    pause = min(1, max(0, following.start - word.end) / FULL_PAUSE)
    return cost - min(cost, ANYWHERE) * PAUSE_SHARE * pause


def _ends(pieces: Iterable[str]) -> set[int]:
    return set(accumulate(map(len, pieces)))


@cache
def _japanese() -> budoux.Parser:
    """A parser that finds whole phrases. ICU's dictionary cuts verbs from their endings."""
    return budoux.load_default_japanese_parser()
