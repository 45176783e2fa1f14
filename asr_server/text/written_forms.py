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
CARD_DIGITS = 16
COUNTING_SHARE = 0.7  # of the steps between digits, as in "five, six, seven, eight, one, two"

# It gives the new text for a rule's match in that language, or None where it is unsure.
Writer = Callable[[Match[str], str], str | None]

_START = r"(?<![\w$€£]|\d[.,:/–-])"
_END = r"(?![\w%]|[.,:/-]\d)"
_FIGURE = r"\d+(?:[.,]\d+)*"
_RANGE_WORD = "or|to|and|oder|bis|und|ou|à|et|o|a|y|con|e|of|tot|en|eller|til|og"
_SCALE = r"(?:mill?|bill?|trill?)[hij]\p{L}+"
# The end of a number or a range stays, as in "five or six dollars" and "point five percent".
_ALONE = rf"""(?ix:
    (?<! (?<![$€£\d.,]) \d[\d.,]* (?<=\d) \s (?:(?:{_RANGE_WORD})\ )? )
    (?<! (?: \b(?:{_SCALE}|thousand|hundred|mil|mil[al]e?|tausend|duizend|tusind) | 000 )
        ,? \ (?:(?:and|und|e|y|en|og)\ )? )
    (?<! \b (?:point|komma|coma|v[ií]rg[ou]l[ae]|p[ou]nto) \  ) )"""
_SMALL_WORD = "a|and|as|at|but|by|each|for|if|in|is|on|or|per|so|to|was|with"
# No noun follows that it could count, and it opens no range.
_CLAUSE_END = rf"(?=[.,;:!?]|$|\ (?:{_SMALL_WORD})\b)(?!\ (?:or|to)\ (?:\d|so\b))"
# What may come between a cue and its number, as in "the code for the door is".
_LINK = r"""(?x:
    (?: \ (?:for|on|to) \ (?:the|my|your) \ \p{L}+ )?
    (?: [,.:?]* \ (?: is|was|be|will|would|it|that|number|me|us|you|him|her|them|back|on|at|again
                    | uh|um|okay|sure|yes|yeah|please ) | ['’]s )*
    [,.:?]* \ [#+]? $ )"""

_CURRENCIES = {"$": r"d[oó]ll?ar(?:s|es|i|o)?", "€": "euros?", "£": "pounds?"}
_CENTS = r"cents?|centimes?|c[éê]ntimos?|centavos?|centesim[io]|pence"
_AMOUNT = rf"""(?ix) {_START}
    (?: (?P<sign>[$€£]) (?P<figure>{_FIGURE})
      | {_ALONE} (?P<figure>{_FIGURE}) (?P<scale>\ {_SCALE})?
        \ (?P<name>{"|".join(_CURRENCIES.values())}) (?!['’-]) )
    (?: (?:,?\ (?:and|und|et|y|con|e|en|og))? \ (?P<cents>\d\d?) \ (?P<minor>{_CENTS})
      | \ (?P<cents>\d\d) {_CLAUSE_END} )?
    {_END}"""
_MONEY = regex.compile(
    r"""(?ix) \b (?: pays?|paid|costs?|prices?|refunds?|fees?|balance|budget|salary|rent|owes?|worth
                   | spen[dt]|charged?|earn(?:s|ed)? )
    (?: \ (?:is|was|of|c[oa]mes?|to|me|us|you|him|her|them|about|around|over|only|just|now) )*
    \ $"""
)
_YEAR_CUE = regex.compile(r"(?i)\b(?:the|constant|in|en|em|nel) $")  # "in 2019 dollars"
_WEIGHT = regex.compile(r"(?i)weigh|heav|\b(?:los[et]|gain|lift|ounce|kilo|stone)|pounds? of\b")

_MONTH = "|".join(calendar.month_name[1:])
_DAY = r"(?:[12]\d|3[01]|[1-9])"
_YEAR = r"(?P<century>1[5-9]|20) ?(?P<year>\d\d)"
_WEEKDAY = "|".join([*calendar.day_name, "today", "tomorrow", "tonight", "yesterday"])
_CLOCK = r"(?P<hour>1[0-2]|[1-9])(?:[ .:-]?(?P<minute>[0-5]\d))?"

_TIME_CUE = regex.compile(
    r"(?i)\b(?:at|by|until|till|from|around|about|before|after|since|between|it's) $"
)
# A price or a heat can look like a time, as in "it closed Friday at 4.25".
_LEVEL = regex.compile(
    r"(?i)\b(?:clos|trad[ei]|settl|finish|ended|stand|stood|stock|shares|index|price|rate|yield|"
    r"dollar|euro|bak[ei]|roast|oven)"
)

_PHONE = regex.compile(
    rf"(?i)\b(?:(?:tele)?phone|call|reach|mobile|cell|fax|dial|(?:my|his|her) number){_LINK}"
)
_NANP = regex.compile(r"(1?)([2-9]\d\d)(\d{3})(\d{4})")  # a North American telephone number
_CARD = regex.compile(rf"(?i)\bcard{_LINK}")
_CODE = regex.compile(rf"(?i)\b(?:number|card|code|pin|reference|extension|id|zip){_LINK}")
_MULTIPLE = regex.compile(r"(?i)\b(?:double|triple|treble) $")
_SCORES = regex.compile(r"\d[ -]\d(?:[,.]? \d[ -]\d)+")
_SENTENCE_START = regex.compile(r"(?:^|\p{Sentence_Terminal})\s*$")
_NOUN = regex.compile(rf" (?!(?:{_SMALL_WORD}|thanks?|please)\b)\p{{Ll}}")  # as far as is known

_EMAIL_CUE = regex.compile(r"(?i)\be-?mail(?: address)?(?: is|'s|:),? $")
_MAIL = regex.compile(r"(?i)\b(?:e-?mail|mail|write|send|contact|reach|address)\b[^!?]*$")
_NO_NAME = regex.compile(
    r"hosted|registered|still|also|now|just|not|over|here|there|back|down|actually|usually|[\d.]+|"
    r"[ap]\.m"
)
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
        unit = rf"(?: {percent}\b(?! euro| dollar)| ?%)"  # "deux pour cent euros"
        yield _AMOUNT, _amount
        yield rf"(?i){_START}{_ALONE}(?P<figure>{_FIGURE}){unit}", _percentage
    if language == "en":
        year = rf"(?:, | (?=19|20)){_YEAR}{_END}"
        yield (
            rf"(?i)\b(?P<name>{_NAME})(?: at |@)(?P<host>{_HOST})\b",
            _email,
        )
        yield rf"(?<=\b(?:{_MONTH}) )(?P<day>{_DAY})(?:st|nd|rd|th)?{year}", _date
        yield rf"(?<=\b(?:{_MONTH}) )(?P<day>{_DAY})(?:st|nd|rd|th){_CLAUSE_END}", _date
        of_month = rf"(?= of (?:{_MONTH})\b(?!['’]s))"
        yield rf"{_START}{_ALONE}(?<!\b[Aa] )(?P<day>{_DAY})(?:st|nd|rd|th){of_month}", _date
        yield rf"(?<=\b(?:{_MONTH}),? ){_YEAR}{_END}{_CLAUSE_END}", _date
        yield rf"(?i){_START}(?<!\d ){_CLOCK} ?(?!am I\b)(?P<half>[ap])\.? ?m\b\.?", _time
        yield rf"(?i)(?<=\b(?:{_WEEKDAY}),? at ){_CLOCK}{_END}{_CLAUSE_END}", _bare_time
    yield rf"{_START}\d+(?:(?:'s)?(?:[,.]? |[.,-])\d+)*+{_END}", _digit_string


def _amount(match: Match[str], language: str) -> str | None:
    sign = match["sign"] or next(
        sign for sign, name in _CURRENCIES.items() if regex.fullmatch(f"(?i){name}", match["name"])
    )
    if match["sign"] and language != "en":
        return None  # its place varies by country, and a word such as "millones" may follow
    if match["name"] and not match["minor"] and not _is_money(match, sign, language):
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


def _is_money(match: Match[str], sign: str, language: str) -> bool:
    """Whether a number and a currency's name are an amount, and not a weight, a year or a name."""
    if sign == "£":
        return _has_cue(_MONEY, match) and not _is_near(_WEIGHT, match)
    is_name = regex.match(r"\p{Lu}\w+ (?:\p{Lu}|\d{4})", match.string[match.start("name") :])
    return not (_is_year(match) or (is_name and language == "en"))  # "500 Dollar General stores"


def _is_year(match: Match[str]) -> bool:
    return bool(regex.fullmatch(r"(?:19|20)\d\d", match["figure"])) and _has_cue(_YEAR_CUE, match)


def _percentage(match: Match[str], language: str) -> str | None:
    if _is_year(match):
        return None
    return formatted("number,::percent", 5, language).replace("5", match["figure"])


def _date(match: Match[str], language: str) -> str:
    parts = match.groupdict()
    day = parts.get("day") and formatted("ordinal", int(match["day"]), language)
    year = parts.get("year") and match["century"] + match["year"]
    return ", ".join(filter(None, [day, year]))


def _time(match: Match[str], language: str) -> str | None:
    """There is no time in "two PM roles", "I for one am glad" or "on 740 AM"."""
    is_marked = regex.search(r"(?i)\d\D\d|\d[ap]|[ap]\.", match[0])
    is_last = match[0].endswith(".") or not regex.match(r" \w", match.string[match.end() :])
    if not (is_marked or _has_cue(_TIME_CUE, match) or (is_last and not match["minute"])):
        return None
    clock = ":".join(filter(None, [match["hour"], match["minute"]]))
    return f"{clock} {match['half'].lower()}.m."


def _bare_time(match: Match[str], language: str) -> str | None:
    if not match["minute"] or int(match["minute"]) % 5 or _is_near(_LEVEL, match):
        return None
    return f"{match['hour']}:{match['minute']}"


def _email(match: Match[str], language: str) -> str | None:
    """In "find us at example.com" and "get Node.js at nodejs.org" there is no address."""
    name, host = (
        match[part].lower().replace(" dot ", ".").replace(" underscore ", "_")
        for part in ("name", "host")
    )
    is_dictated = all(regex.search(" dot | underscore ", match[part]) for part in ("name", "host"))
    is_joined = not name.replace("-", "").isalnum()
    is_cued = _has_cue(_MAIL if is_joined else _EMAIL_CUE, match) and not _NO_NAME.fullmatch(name)
    is_sure = "@" in match[0] or is_dictated or is_cued
    return f"{name}@{host}" if is_sure and not regex.search(rf"\.(?:{_DOMAINS})$", name) else None


def _digit_string(match: Match[str], language: str) -> str | None:
    groups, separators = regex.findall(r"\d+", match[0]), regex.findall(r"\D+", match[0])
    digits, kinds = "".join(groups), set(separators)
    before, after = match.string[: match.start()], match.string[match.end() :]
    if _has_cue(_MULTIPLE, match) or (before.endswith("+") and groups[0] != "1"):
        return None  # "double five", or another country's number
    is_english = language == "en" and "," not in kinds and separators != ["."]
    is_phone = is_english and _has_cue(_PHONE, match)
    looks_so = is_english and list(map(len, groups)) == [3, 3, 4] and kinds <= {" ", "-", "."}
    if (is_phone or looks_so) and (parts := _NANP.fullmatch(digits)):
        return "-".join(filter(None, parts.groups()))
    if is_english and len(digits) == CARD_DIGITS and _has_cue(_CARD, match):
        return "-".join(digits[at : at + 4] for at in range(0, CARD_DIGITS, 4))
    # The last group may open what follows, as in "four one five nine, one moment".
    if separators[-1:] in ([", "], [". "]):
        is_open = regex.match(r" \w", after)
    else:
        is_open = _NOUN.match(after) if separators[-1:] == [" "] else None
    if is_open or not kinds <= {" ", "-", ", ", ". "}:
        return None
    is_code = is_english and _has_cue(_CODE, match)
    if len(groups) < 3 or any(len(group.lstrip("0")) > 1 for group in groups):
        is_joined = is_code and kinds == {" "} and FEWEST_DICTATED <= len(digits) < CARD_DIGITS
        return digits if is_joined and not is_phone else None
    if is_code or is_phone:
        return digits if len(digits) > 3 or kinds <= {" ", "-"} else None
    return digits if _is_dictated(match, digits, kinds) else None


def _is_dictated(match: Match[str], digits: str, separators: set[str]) -> bool:
    """Whether single digits with no cue are one string, and not a list, scores or counting."""
    steps = [int(b) - int(a) for a, b in pairwise(digits)]
    is_counting = max(steps.count(1), steps.count(-1)) >= COUNTING_SHARE * len(steps)
    is_list = separators <= {", ", ". "} and not _has_cue(_SENTENCE_START, match)
    is_scores = len(separators) > 1 and _SCORES.fullmatch(match[0])
    return len(digits) >= FEWEST_DICTATED and not (is_counting or is_list or is_scores)


def _has_cue(cue: Pattern[str], match: Match[str]) -> bool:
    return bool(cue.search(match.string[max(0, match.start() - CUE_REACH) : match.start()]))


def _is_near(cue: Pattern[str], match: Match[str]) -> bool:
    start, end = max(0, match.start() - CUE_REACH), match.end() + CUE_REACH // 2
    return bool(cue.search(match.string[start:end]))
