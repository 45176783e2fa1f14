"""Speech whose text is missing or suspect, and the warnings that say so."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from asr_server.transcript import Span

Kind = Literal[
    "noise", "length", "repetition", "sparse", "noisy", "doubtful", "untimed",
    "missing", "crowded", "unsure", "foreign", "digits", "brief", "unknown",
]  # fmt: skip

_UNFINISHED = (
    "The text for {} may be wrong or cut short: the model did not come to an end, even on retries"
)
# Conversation has many brief sounds, so a whole recording gets one warning for those.
_WARNINGS: dict[Kind, str] = {
    "noise": "The sound in {} was taken for noise, and left out.",
    "length": _UNFINISHED + " (finish reason: length).",
    "repetition": _UNFINISHED + " (finish reason: repetition).",
    "sparse": "Words may be missing from {}: little text came of it.",
    "noisy": "The text for {} may be invented: the sound seems to be noise.",
    "doubtful": "The text for {} may be invented: the model is unsure of it.",
    "untimed": "The words in {} could not be timed.",
    "missing": "Words may be missing from {}: speech was detected, but gave no reliable text.",
    "crowded": "The text for {} may have more words than were spoken.",
    "unsure": "The text for {} may be wrong: it took a second try, and the model is unsure of it.",
    "foreign": "The text for {} may be invented: the speech seems to be in another language.",
    "unknown": "The speech in {} was left out: it seems to be in a language that this model does "
    "not know. Use the model `auto`, or give the language to have the text all the same.",
    "digits": "A number in {} may have too many digits or too few: check it against the audio.",
}


class Flaw(NamedTuple):
    kind: Kind
    span: Span  # in the recording


def warnings_for(flaws: Sequence[Flaw]) -> tuple[str, ...]:
    """A warning for each kind of flaw, with all of its times."""
    listed = {kind: [flaw.span.times for flaw in flaws if flaw.kind == kind] for kind in _WARNINGS}
    return tuple(_WARNINGS[k].format(", ".join(times)) for k, times in listed.items() if times)
