"""What becomes of a conformer's text when there is no Whisper to name its language or check it.

The thresholds are mean probabilities of spoken tokens. docs/benchmarks.md has what they let pass.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rapidfuzz import fuzz

from asr_server.audio.window import Window
from asr_server.messages import LEFT_OUT, Outcome
from asr_server.pool.auto.doubts import doubt_about
from asr_server.pool.auto.policy import FEWEST_TELLING_WORDS
from asr_server.text.words import bare, split_words
from asr_server.transcript import Segment, Span, spoken_probabilities, text_of

UNCHECKED = "The text for {} may be wrong, and no second model could check it. {}"

CERTAIN = 0.92  # in a language that the model does not know, it reaches 0.9
LIKELY = 0.85  # enough, where something else shows the language
FLUENT_WORDS = 8  # another language does not come out as so many words of English
LONE_WORD_SECONDS = 1.0
AGREEMENT = 90  # percent of the letters, between two models


def is_credible(window: Window, outcome: Outcome, voted: str | None) -> bool:
    """Whether the text is mostly in the language that was spoken. A lone word cannot be judged."""
    words, sureness = _word_count(outcome.segments), _sureness(outcome.segments)
    is_lone = words < FEWEST_TELLING_WORDS and window.speech_seconds < LONE_WORD_SECONDS
    is_english = [code for code, _ in outcome.ballot.most_common(1)] == ["en"]
    is_expected = sureness >= LIKELY and all(s.language == voted for s in outcome.segments)
    return sureness >= CERTAIN or is_lone or is_expected or (is_english and words >= FLUENT_WORDS)


def trusted(window: Window, opinions: Sequence[Outcome], voted: str | None, cause: str) -> Outcome:
    """The credible sentences of the best opinion, and a warning with `cause` for all the rest."""
    credible = [each for each in opinions if is_credible(window, each, voted) or _agree(opinions)]
    if not credible:
        return _left_out([window.extent()], cause)
    best = max(credible, key=lambda outcome: _sureness(outcome.segments))
    unsure = [segment for segment in best.segments if _is_unsure(segment)]
    if not unsure:
        return best
    kept = replace(best, segments=tuple(s for s in best.segments if s not in unsure))
    return kept + _left_out([Span(segment.start, segment.end) for segment in unsure], cause)


def unchecked(window: Window, outcome: Outcome, cause: str, is_language_open: bool) -> Outcome:
    """With a warning for what Whisper would have heard again."""
    doubt = doubt_about(window, replace(outcome, warnings=()))
    is_guess = is_language_open and _sureness(outcome.segments) < CERTAIN
    if not outcome.segments or not (doubt or is_guess):
        return outcome
    times = (doubt.window if doubt else window).extent().times
    return outcome + Outcome(warnings=(UNCHECKED.format(times, cause),))


def _left_out(spans: Sequence[Span], cause: str) -> Outcome:
    times = ", ".join(span.times for span in spans)
    warning = f"The speech in {times} {LEFT_OUT}. For unclear speech, give the language. {cause}"
    return Outcome(warnings=(warning,))


def _agree(opinions: Sequence[Outcome]) -> bool:
    """Whether two models are fairly sure of the same words."""
    texts = [bare(text_of(o.segments)) for o in opinions if _sureness(o.segments) >= LIKELY]
    return len(texts) == 2 and fuzz.ratio(texts[0], texts[1]) >= AGREEMENT


def _is_unsure(segment: Segment) -> bool:
    return _word_count([segment]) >= FEWEST_TELLING_WORDS and _sureness([segment]) < LIKELY


def _word_count(segments: Sequence[Segment]) -> int:
    return len(split_words(text_of(segments)))


def _sureness(segments: Sequence[Segment]) -> float:
    return fmean(spoken_probabilities(segments) or [0])
