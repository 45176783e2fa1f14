"""Inverse text normalisation: one written form for amounts, percentages, dates, times, digit
strings and e-mail addresses, however a model wrote them. What is unsure stays as it is.

The rules read a draft in which every number is a figure. Only what a rule matches is changed in
the text itself, so "two people" stays in words.
"""

import calendar
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import regex
from regex import Match, Pattern

from asr_server.text.numbers import SPELT_LANGUAGES, Draft, formatted
from asr_server.text.words import Edit

CUE_REACH = 80  # characters before a number, in which a word may say what kind it is
FEWEST_DICTATED = 7  # single digits in a row, which need no such word to be one string

# It gives the new text for a rule's match in that language, or None where it is unsure.
Writer = Callable[[Match[str], str], str | None]

_START = r"(?<![\w$€£]|\d[.,:/-])"
_END = r"(?![\w%]|[.,:/-]\d)"
_FIGURE = r"\d+(?:[.,]\d+)*"
# In "five or six dollars", the unit belongs to both numbers.
_RANGE_WORD = "or|to|and|oder|bis|und|ou|à|et|o|a|y|e|of|tot|en|eller|til|og"
_ALONE = rf"(?<!(?<![$€£\d.,])\d[\d.,]*(?<=\d)\ (?:(?:{_RANGE_WORD})\ )?)"
_SMALL_WORD = "a|and|as|at|but|by|each|for|if|in|is|on|or|per|so|to|was|with"
_CLAUSE_END = rf"(?=[.,;:!?]|$|\ (?:{_SMALL_WORD})\b)"  # no noun follows that it could count

_CURRENCIES = {"$": r"d[oó]ll?ar(?:s|es|i|o)?", "€": "euros?", "£": "pounds?"}
_CENTS = r"cents?|centimes?|c[éê]ntimos?|centavos?|centesim[io]|pence"
_AMOUNT = rf"""(?ix) {_START}
    (?: (?P<sign>[$€£]) (?P<figure>{_FIGURE})
      | {_ALONE} (?P<figure>{_FIGURE}) (?P<scale>\ (?:mill?|bill?|trill?)[ij]\p{{L}}+)?
        \ (?P<name>{"|".join(_CURRENCIES.values())}) )
    (?: ,? (?:\ (?:and|und|et|y|con|e|en|og))? \ (?P<cents>\d\d?) \ (?P<minor>{_CENTS})
      | \ (?P<cents>\d\d) {_CLAUSE_END} )?
    {_END}"""
_MONEY = regex.compile(
    r"(?i)[$€£]|\b(?:dollars?|euros?|pence|sterling|pay|paid|costs?|prices?|refunds?|fees?|"
    r"balance|budget|salary|rent|owes?|worth|spen[dt]|charged?|earn(?:s|ed)?)\b"
)
_WEIGHT = regex.compile(r"(?i)weigh|heav|\b(?:los[et]|gain|lift|ounce|kilo|stone)|pounds? of\b")

_MONTH = "|".join(calendar.month_name[1:])
_DAY = r"(?:[12]\d|3[01]|[1-9])"
_YEAR = r"(?P<century>1[5-9]|20) ?(?P<year>\d\d)"
_WEEKDAY = "|".join([*calendar.day_name, "today", "tomorrow", "tonight", "yesterday"])
_CLOCK = r"(?P<hour>1[0-2]|[1-9])(?:[ .:-]?(?P<minute>[0-5]\d))?"

_PHONE = regex.compile(
    r"(?i)\b(?:(?:tele)?phone|call|mobile|cell|fax|dial|(?:my|his|her) number)\b"
)
_NANP = regex.compile(r"(1?)([2-9]\d\d)(\d{3})(\d{4})")  # a North American telephone number
_CARD = regex.compile(r"(?i)\bcard\b")
_CODE = regex.compile(r"(?i)\b(?:number|card|code|pin|reference|extension|id|zip)\b")

_EMAIL_CUE = regex.compile(r"(?i)\be-?mail(?: address)?(?: is|'s|:),? $")
_NAME = r"[a-z\d]+(?:(?:[._-]| dot | underscore )[a-z\d]+){0,4}"
_DOMAINS = "com|org|net|edu|gov|io|uk|ca|au|de|fr|eu"
_HOST = rf"{_NAME}(?:\.| dot )(?:{_DOMAINS})"


def edits(text: str, language: str | None) -> list[Edit]:
    """The changes that give the text its written forms, in order."""
    draft, found = Draft(text, language), list[Edit]()
    for pattern, write in _rules(language):
        for match in pattern.finditer(draft.text):
            span = draft.in_original(*match.span())
            is_free = span and not any(e.start < span[1] and span[0] < e.end for e in found)
            if span and is_free and (new := write(match, language or "")):
                found.append(Edit(*span, new))
    return sorted(edit for edit in found if edit.text != text[edit.start : edit.end])


@cache
def _rules(language: str | None) -> list[tuple[Pattern[str], Writer]]:
    return [(regex.compile(pattern), write) for pattern, write in _patterns(language)]


def _patterns(
    language: str | None,
) -> Iterator[tuple[str, Writer]]:
    """Where two matches overlap, the earlier rule's is taken."""
    if language in SPELT_LANGUAGES:
        style = "number,::measure-unit/concentr-percent unit-width-full-name"
        percent = " ?".join(filter(str.isalpha, formatted(style, 5, language)))
        yield _AMOUNT, _amount
        yield rf"(?i){_START}{_ALONE}(?P<figure>{_FIGURE})(?: {percent}\b| ?%)", _percentage
    if language == "en":
        yield (
            rf"(?i)\b(?P<name>{_NAME})(?: at |@)(?P<host>{_HOST})\b",
            _email,
        )
        yield rf"(?<=\b(?:{_MONTH}) )(?P<day>{_DAY})(?:st|nd|rd|th)?,? {_YEAR}{_END}", _date
        yield rf"(?<=\b(?:{_MONTH}) )(?P<day>{_DAY})(?:st|nd|rd|th){_CLAUSE_END}", _date
        yield rf"{_START}{_ALONE}(?P<day>{_DAY})(?:st|nd|rd|th)(?= of (?:{_MONTH})\b)", _date
        yield rf"(?<=\b(?:{_MONTH}),? ){_YEAR}{_END}{_CLAUSE_END}", _date
        yield rf"(?i){_START}(?<!\d ){_CLOCK} ?(?!am I\b)(?P<half>[ap])\.? ?m\b\.?", _time
        yield rf"(?i)(?<=\b(?:{_WEEKDAY}),? at ){_CLOCK}{_END}{_CLAUSE_END}", _time
    yield rf"{_START}\d+(?:(?:'s)?(?:[,.]? |[.,-])\d+)*+{_END}", _digit_string


def _amount(match: Match[str], language: str) -> str | None:
    sign = match["sign"] or next(
        sign for sign, name in _CURRENCIES.items() if regex.fullmatch(name, match["name"].lower())
    )
    if match["name"] and sign == "£" and not (match["minor"] or _is_money(match)):
        return None
    figure, point = match["figure"], formatted("number", 0.5, language)[1]
    whole, _, fraction = figure.partition(point)
    if match["cents"]:
        if fraction or match["scale"]:
            return None
        fraction = match["cents"].zfill(2)
    if whole.isdigit() and len(whole) < 16:
        if len(whole) > 1 and whole[0] == "0":
            return None
        whole = formatted("number,integer", int(whole), language)
    figure = whole + (point + fraction if fraction else "") + (match["scale"] or "")
    pattern = formatted("number,::currency/EUR precision-integer", 5, language)
    return pattern.replace("€", sign).replace("5", figure)


def _is_money(match: Match[str]) -> bool:
    """Whether a number of pounds is an amount, and not a weight."""
    around = match.string[max(0, match.start() - CUE_REACH) : match.end() + CUE_REACH // 2]
    return bool(_MONEY.search(around)) and not _WEIGHT.search(around)


def _percentage(match: Match[str], language: str) -> str:
    return formatted("number,::percent", 5, language).replace("5", match["figure"])


def _date(match: Match[str], language: str) -> str:
    parts = match.groupdict()
    day = parts.get("day") and formatted("ordinal", int(match["day"]), language)
    year = parts.get("year") and match["century"] + match["year"]
    return ", ".join(filter(None, [day, year]))


def _time(match: Match[str], language: str) -> str | None:
    clock = ":".join(filter(None, [match["hour"], match["minute"]]))
    if half := match.groupdict().get("half"):
        return f"{clock} {half.lower()}.m."
    return clock if match["minute"] else None


def _email(match: Match[str], language: str) -> str | None:
    """In "find us at example.com" there is no address."""
    name, host = (
        match[part].lower().replace(" dot ", ".").replace(" underscore ", "_")
        for part in ("name", "host")
    )
    is_sure = "@" in match[0] or not name.replace("-", "").isalnum() or _has_cue(_EMAIL_CUE, match)
    return f"{name}@{host}" if is_sure and not regex.search(rf"\.(?:{_DOMAINS})$", name) else None


def _digit_string(match: Match[str], language: str) -> str | None:
    groups, separators = regex.findall(r"\d+", match[0]), regex.findall(r"\D+", match[0])
    digits, kinds = "".join(groups), set(separators)
    is_english = language == "en" and "," not in kinds and separators != ["."]
    is_phone = list(map(len, groups)) == [3, 3, 4] and kinds <= {" ", "-", "."}
    if is_english and (is_phone or _has_cue(_PHONE, match)) and (parts := _NANP.fullmatch(digits)):
        return "-".join(filter(None, parts.groups()))
    if is_english and len(digits) == 16 and _has_cue(_CARD, match):
        return "-".join(digits[at : at + 4] for at in range(0, 16, 4))
    # The last group may open what follows, as in "four one five nine, one moment".
    is_open = separators[-1:] in ([", "], [". "]) and regex.match(
        r" \w", match.string[match.end() :]
    )
    if is_open or not kinds <= {" ", "-", ", ", ". "}:
        return None
    is_code = is_english and _has_cue(_CODE, match)
    if len(groups) < 3 or any(len(group.lstrip("0")) > 1 for group in groups):
        is_joined = is_code and kinds == {" "} and len(digits) >= FEWEST_DICTATED
        return digits if is_joined and not _has_cue(_PHONE, match) else None
    if is_code or (is_english and _has_cue(_PHONE, match)):
        return digits if len(digits) > 3 or kinds <= {" ", "-"} else None
    is_counting = {int(b) - int(a) for a, b in pairwise(digits)} in ({1}, {-1})
    return digits if len(digits) >= FEWEST_DICTATED and not is_counting else None


def _has_cue(cue: Pattern[str], match: Match[str]) -> bool:
    return bool(cue.search(match.string[max(0, match.start() - CUE_REACH) : match.start()]))
