"""Cut text into the terms that a search compares, in any script."""

import unicodedata

import regex

from asr_server.text.words import UNSPACED

# Korean joins its particles to words, so it too is searched by the character.
_SINGLE = rf"[[{UNSPACED}\p{{Hangul}}]&&[\p{{L}}\p{{N}}]]"
_TERM = regex.compile(
    rf"(?V1){_SINGLE}\p{{M}}*|[[\p{{L}}\p{{M}}]--{_SINGLE}]+|[\p{{N}}--{_SINGLE}]+"
)
_IS_SINGLE = regex.compile(f"(?V1){_SINGLE}")
# Accents, and the vowel marks of Arabic and Hebrew, are often left out. Those of India are letters.
_OPTIONAL = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}]\p{M}*)\p{M}|[ـ\p{Cf}]"
)
_ALIKE = str.maketrans("ıłøđةى", "ilodهي")


def terms(text: str) -> list[str]:
    """Words with no case or accents, or single characters where words are not marked."""
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_ALIKE)
    # NFKD splits this vowel of Thai and of Lao, and NFC does not put it together again.
    plain = plain.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
    return list(_TERM.findall(unicodedata.normalize("NFC", plain)))


def phrases(query: str) -> list[tuple[str, ...]]:
    """The runs of terms that must all be found. What is typed with no space stays together."""
    return list(dict.fromkeys(filter(None, (tuple(terms(part)) for part in query.split()))))


def beginnings(term: str) -> list[str]:
    """What is typed on the way to the term."""
    return [] if _IS_SINGLE.match(term) else [term[:end] for end in range(1, min(len(term), 20))]
