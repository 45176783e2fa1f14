"""Leave out "um" and "uh"."""

from collections.abc import Iterator

import regex

from asr_server.text.words import Edit, ends_sentence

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
MARKS = ",.?!;:…、。"


def is_filler(word: str, language: str | None) -> bool:
    fillers = _FILLERS.get(language or "")
    return bool(fillers and regex.fullmatch(rf"(?i)\W*(?:{fillers})\W*", word))


def without_fillers(text: str, language: str | None) -> Iterator[Edit]:
    """A filler takes its own punctuation with it, and leaves its capital to the next word."""
    if not (fillers := _FILLERS.get(language or "")):
        return
    # "ER" is an abbreviation, and "uh-huh" and "uh oh" are words.
    one = rf"(?<![\w'’-])(?!\p{{Lu}}{{2}})(?i:{fillers})(?![\w'’-]|[.@]\w| (?:huh|oh)\b)"
    for found in regex.finditer(rf"(,? )?((?:{one}([{MARKS}]*) ?)+)(\w)?", text):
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
