"""Right-to-left lines in subtitles.

libass, which mpv, VLC and FFmpeg use, takes every line for left-to-right. So a full stop or a
speaker's label lands at the wrong end, unless the line states its direction.
"""

import regex

EMBED, POP = "\u202b", "\u202c"
_RIGHT_TO_LEFT = regex.compile(r"(?V1)[\p{L}&&[\p{Bidi_Class=R}\p{Bidi_Class=AL}]]")
_MARK = regex.compile(r"\p{Bidi_Control}")
_EMBEDDING = regex.compile("[\u202a-\u202e]")
# People move the closing sign to the front of a line, for the same players.
_MOVED_SIGN = regex.compile(r"^(?:</?[ibu]>)*[.!,:،](?!\.)", regex.MULTILINE)


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and bool(_RIGHT_TO_LEFT.search(text))


def is_right_to_left(text: str) -> bool:
    """Whether at least half of its words are."""
    if not has_right_to_left(text):
        return False
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    return 2 * sum(map(has_right_to_left, words)) >= len(words)


def is_arranged(cue: str) -> bool:
    """Whether the author of a cue has seen to its direction already."""
    return bool(_MARK.search(cue) or _MOVED_SIGN.search(cue))


def embedded(text: str) -> str:
    """The text, with each line marked as right-to-left. Pasted text may bring marks of its own."""
    lines = _EMBEDDING.sub("", text).split("\n")
    return "\n".join(line and f"{EMBED}{line}{POP}" for line in lines)
