"""The published models that have a short name. Any other checkpoint of a family works too."""

from difflib import get_close_matches
from typing import NamedTuple

GRANITE = "ibm-granite/granite-speech-5.0-470m-turboctc"
PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"


class Entry(NamedTuple):
    name: str  # on the Hub
    languages: str
    download_gb: float
    memory_gb: float  # roughly, for one short file on a CPU


CATALOGUE = {
    "granite": Entry(GRANITE, "en de es fr it ja pt", 0.9, 0.9),
    "parakeet": Entry(PARAKEET, "25 European", 2.5, 1.1),
    "tiny": Entry("openai/whisper-tiny", "99", 0.2, 0.8),
    "base": Entry("openai/whisper-base", "99", 0.3, 1.1),
    "small": Entry("openai/whisper-small", "99", 1.0, 1.8),
    "medium": Entry("openai/whisper-medium", "99", 3.1, 4),
    "turbo": Entry("openai/whisper-large-v3-turbo", "100", 1.6, 4),
    "large-v3": Entry("openai/whisper-large-v3", "100", 3.1, 7),
}
_OTHER_WHISPERS = ("tiny.en", "base.en", "small.en", "medium.en", "large-v2", "large-v3-turbo")
_SHORT_NAMES = (
    {short: entry.name for short, entry in CATALOGUE.items()}
    | {short: f"openai/whisper-{short}" for short in _OTHER_WHISPERS}
    | {"large": CATALOGUE["large-v3"].name, "whisper-turbo": CATALOGUE["turbo"].name}
    | {name.partition("/")[2]: name for name in (GRANITE, PARAKEET)}
)


def full_name(name: str) -> str:
    """The Hub's name for a short one. Any other is returned as it is."""
    short = name.lower()
    is_whisper = short.startswith("whisper-") and "/" not in short
    return _SHORT_NAMES.get(short, f"openai/{short}" if is_whisper else name)


def is_nickname(name: str) -> bool:
    """Whether it is a short name that a folder of anything else might have too."""
    return name.lower() in _SHORT_NAMES and not name.lower().startswith("whisper-")


def suggestion(name: str) -> str:
    """A sentence with a space before it, if the name looks like a misspelling. Else nothing."""
    known = ["auto", *_SHORT_NAMES, *_SHORT_NAMES.values()]
    if name.lower() in known:
        return ""
    close = get_close_matches(name.lower()[:100], known, 1, 0.9 if "/" in name else 0.7)
    return f" Did you mean {close[0]!r}?" if close else ""
