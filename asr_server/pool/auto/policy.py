"""Which model is best for a language, and when Whisper is asked too.

docs/benchmarks.md has the measurements behind these.
"""

from collections.abc import Sequence
from statistics import fmean

import regex

from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.text.numbers import Draft
from asr_server.transcript import Segment, spoken_probabilities, text_of

GRANITE = "ibm-granite/granite-speech-5.0-470m-turboctc"
PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"

# The best first. Whisper comes after these, and takes every other language.
_ORDER = {
    "en": (GRANITE,),
    **dict.fromkeys(("de", "es", "pt", "it"), (GRANITE, PARAKEET)),
    "fr": (PARAKEET, GRANITE),
    "ja": (GRANITE,),
    **dict.fromkeys(
        ("bg", "cs", "da", "el", "et", "fi", "hr", "hu", "lt", "lv", "mt", "nl", "pl", "ro"),
        (PARAKEET,),
    ),
    **dict.fromkeys(("ru", "sk", "sl", "sv", "uk"), (PARAKEET,)),
}

# Mean probabilities of spoken tokens.
SURE = 0.9  # over a text, for it to show the recording's language
DOUBTED, RUN_TOKENS = 0.72, 10  # over any run of so many tokens
FEWEST_TELLING_WORDS = 3  # fewer are spelt alike in many languages

_HARD_NUMBER = regex.compile(r"\d\W{0,2}\d\W{0,2}\d|\d\W{1,2}\d|\d\p{L}|\p{L}\d|\p{Sc}")
_ADDRESS = regex.compile(r"(?i)\bdot ?(?:com|org|net)\b|\w@")


def best_for(languages: Sequence[str], options: Options) -> tuple[str, ...]:
    """The models to try before Whisper. Each knows all of the languages."""
    first, *others = (_ORDER.get(language, ()) for language in languages)
    models = tuple(name for name in first if all(name in other for other in others))
    # Parakeet writes every "um", where Granite leaves many out.
    return (PARAKEET, *models) if options.verbatim and tuple(languages) == ("en",) else models


def sure_language(outcomes: Sequence[Outcome]) -> str | None:
    """The one language of the texts, if the model cannot have mistaken another for it."""
    segments = [segment for outcome in outcomes for segment in outcome.segments]
    odds, text = spoken_probabilities(segments), text_of(segments)
    words = len(text.split()) if " " in text or text.isascii() else len(text) // 2
    languages = {segment.language for segment in segments}
    ballots = [outcome.ballot for outcome in outcomes if outcome.segments]
    if words < FEWEST_TELLING_WORDS or len(languages) > 1 or fmean(odds or [0]) < SURE:
        return None
    is_whole = all(outcome.segments or not outcome.warnings for outcome in outcomes)
    return languages.pop() if is_whole and all(ballots) else None


def needs_second_opinion(outcome: Outcome) -> bool:
    """Whether the model is unsure of the window, or wrote what it is known to get wrong."""
    odds = spoken_probabilities(outcome.segments)
    if outcome.warnings or not odds:
        return True
    runs = (odds[at : at + RUN_TOKENS] for at in range(max(1, len(odds) - RUN_TOKENS + 1)))
    return min(map(fmean, runs)) < DOUBTED or any(map(_has_hard_form, outcome.segments))


def _has_hard_form(segment: Segment) -> bool:
    """A conformer drops and doubles digits, and is sure of the result."""
    text = Draft(segment.text, segment.language).text
    return bool(_HARD_NUMBER.search(text) or _ADDRESS.search(text))
