"""Language tags as media players write them, in the names of subtitle files and tracks."""

import re
from contextlib import suppress

from asr_server.errors import InvalidOption
from asr_server.text.languages import NAMES, asks_for_traditional, language_code

# The tags with a region that Jellyfin lists. It takes any other, such as en-US, for a title.
_REGIONAL = {tag.lower(): tag for tag in ("es-419", "fr-CA", "pt-BR", "pt-PT", "zh-CN", "zh-HK")}
_ISO_CODES = {"jw": "jv"}  # where Whisper's code is not the standard one
_OTHER_SPELLINGS = {
    "chs": "zh-CN", "zhs": "zh-CN", "cht": "zh-TW", "zht": "zh-TW", "pob": "pt-BR", "pb": "pt-BR",
}  # fmt: skip
_MARKS = re.compile(r"\b(default|sdh|cc|simplified|traditional)\b")
_REMARK = re.compile(r"\s-\s|[(\[]")  # what follows the language in "English - SDH"
_TRADITIONAL = re.compile("traditional|hant|繁")


def tag_of(spelling: str) -> str:
    """The tag to write for a language's code, name or tag. Raises InvalidOption if unknown."""
    code = language_code(spelling) or "und"
    for subtag in re.split("[-_]", spelling.strip().lower())[1:]:
        if regional := _REGIONAL.get(f"{code}-{subtag}"):
            return regional
    return "zh-TW" if asks_for_traditional(spelling) else _ISO_CODES.get(code, code)


def read_tag(label: str, title: str = "") -> str | None:
    """The tag that a track's language or a part of a file's name stands for, if any."""
    spelling = _REMARK.split(_MARKS.sub("", label.lower()).strip(" -"))[0].strip()
    spelling = _OTHER_SPELLINGS.get(spelling, spelling)
    with suppress(InvalidOption):
        code = language_code(spelling)
        if code == "zh" and _TRADITIONAL.search(f"{label} {title}".lower()):
            return "zh-TW"
        return tag_of(spelling) if code in NAMES else None
    return None


def serves(found: str, wanted: str) -> bool:
    """Whether subtitles with one tag will do for someone who asks for the other."""
    if language_code(found) != language_code(wanted):
        return False
    if language_code(wanted) == "zh":
        return asks_for_traditional(found) == asks_for_traditional(wanted)
    return found == wanted or "-" not in found or "-" not in wanted
