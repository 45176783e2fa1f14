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
# Over any run of so many tokens, a lower mean shows another language. An unsure word or two is no
# cause to ask, since Whisper gets those wrong more often still.
DOUBTED, RUN_TOKENS, FEWEST_JUDGED_TOKENS = 0.75, 8, 5
FEWEST_TELLING_WORDS = 3  # fewer are spelt alike in many languages

_HARD_NUMBER = regex.compile(
    r"""(?x) \d\W{0,2}\d\W{0,2}\d | \d\W{1,2}\d  # three digits, or two numbers in a row
    | \d(?!(?:st|nd|rd|th)\b)\p{Latin} | \p{Latin}\d  # half written
    | \p{Sc} | \d\ cent\b  # Granite writes that for "percent" too
    """
)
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
    is_unsure = len(odds) >= FEWEST_JUDGED_TOKENS and min(map(fmean, runs)) < DOUBTED
    return is_unsure or any(map(_has_hard_form, outcome.segments))


def better_of(first: Outcome, second: Outcome) -> Outcome:
    """Whisper's, unless it would leave nothing of a text that the first model is sure of."""
    is_sure = fmean(spoken_probabilities(first.segments) or [0]) >= SURE
    return first if is_sure and not second.segments else second


def _has_hard_form(segment: Segment) -> bool:
    """A conformer drops and doubles digits, and is sure of the result."""
    text = Draft(segment.text, segment.language).text
    return bool(_HARD_NUMBER.search(text) or _ADDRESS.search(text))
