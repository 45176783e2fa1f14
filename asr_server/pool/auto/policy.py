"""Which model is best for a language, and when a model's own text shows the language.

docs/benchmarks.md has the measurements behind these.
"""

from collections.abc import Sequence
from statistics import fmean

from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.text.words import split_words
from asr_server.transcript import spoken_probabilities, text_of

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
LANGUAGES = tuple(_ORDER)

SURE = 0.9  # the mean probability of a text's spoken tokens
FEWEST_TELLING_WORDS = 3  # fewer are spelt alike in many languages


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
    words = len(split_words(text))
    languages = {segment.language for segment in segments}
    ballots = [outcome.ballot for outcome in outcomes if outcome.segments]
    if words < FEWEST_TELLING_WORDS or len(languages) > 1 or fmean(odds or [0]) < SURE:
        return None
    is_whole = all(outcome.segments or not outcome.warnings for outcome in outcomes)
    return languages.pop() if is_whole and all(ballots) else None
