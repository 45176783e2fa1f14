"""What becomes of a conformer's text when there is no Whisper to name its language or check it."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from asr_server.audio.window import Window
from asr_server.messages import Outcome
from asr_server.pool.auto.doubts import doubt_about
from asr_server.pool.auto.policy import FEWEST_TELLING_WORDS
from asr_server.text.words import split_words
from asr_server.transcript import spoken_probabilities, text_of

LEFT_OUT = (
    "The speech in {} was left out: it is unclear, or in a language that needs Whisper. For "
    "unclear speech, give the language. {}"
)
UNCHECKED = "The text for {} may be wrong, and no second model could check it. {}"

CERTAIN = 0.92  # the mean probability of spoken tokens. In other languages it reaches 0.9
FLUENT_WORDS = 8  # another language does not come out as so many words of English
LONE_WORD_SECONDS = 1.0


def is_credible(window: Window, outcome: Outcome) -> bool:
    """Whether the text is in the language that was spoken. A lone word cannot be judged."""
    words = len(split_words(text_of(outcome.segments)))
    is_lone = words < FEWEST_TELLING_WORDS and window.speech_seconds < LONE_WORD_SECONDS
    is_english = [code for code, _ in outcome.ballot.most_common(1)] == ["en"]
    return _sureness(outcome) >= CERTAIN or is_lone or (is_english and words >= FLUENT_WORDS)


def surest(window: Window, opinions: Sequence[Outcome], cause: str) -> Outcome:
    """The best credible opinion, or else a warning. `cause` says why there is no Whisper."""
    if credible := [outcome for outcome in opinions if is_credible(window, outcome)]:
        return max(credible, key=_sureness)
    warning = LEFT_OUT.format(window.extent().times, cause)
    return Outcome(warnings=(warning,), counts=Counter(not_understood=1))


def unchecked(window: Window, outcome: Outcome, cause: str, is_language_open: bool) -> Outcome:
    """With a warning for what Whisper would have heard again."""
    doubt = doubt_about(window, outcome)
    if not outcome.segments or not (doubt or (is_language_open and _sureness(outcome) < CERTAIN)):
        return outcome
    times = (doubt.window if doubt else window).extent().times
    return outcome + Outcome(warnings=(UNCHECKED.format(times, cause),))


def _sureness(outcome: Outcome) -> float:
    return fmean(spoken_probabilities(outcome.segments) or [0])
