"""API keys as they are written in a setting or a file: `KEY`, or `NAME: KEY`."""

import re
from collections.abc import Iterable

UNNAMED = "unnamed"
FORM = "Write KEY or NAME: KEY, where a key is printable ASCII with no spaces."

NAME = r"\w[^:=]{0,63}?"
# A key may hold a colon or an equals sign, and cannot hold the space that follows a name's.
_ENTRY = re.compile(rf"(?:({NAME})\s*[:=]\s+)?([!-~]+)")


def parse_keys(lines: Iterable[str], comments: bool = False) -> tuple[dict[str, str], list[int]]:
    """Each key's name, and the numbers of the lines that are not valid."""
    names: dict[str, str] = {}
    invalid = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if comments and (not line or line.startswith("#")):
            continue
        # A name whose key is blank must not become a key that anyone can guess.
        if (entry := _ENTRY.fullmatch(line)) and (entry[1] or not line.endswith(":")):
            names[entry[2]] = entry[1] or names.get(entry[2], UNNAMED)
        else:
            invalid.append(number)
    return names, invalid
