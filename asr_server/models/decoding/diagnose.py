"""Heuristics that judge a hypothesis against its audio. They are pure, and need no model."""

import re
from enum import Flag, auto

from rapidfuzz.utils import default_process

from asr_server.audio.window import Window
from asr_server.models.decoding.encoding import Encoding, Thresholds
from asr_server.models.decoding.hypothesis import Hypothesis
from asr_server.text.words import split_words

# The VAD's mean probability is 0.85 or more for speech, and about 0.55 for music and babble.
CLEAR_SPEECH = 0.72
SECONDS_WITHOUT_TOKENS = 2  # allowed in each window, for hesitation
LONGEST_WORDLESS_SECONDS = 1  # of detected speech; less may be a cough
MOST_WORDS_PER_SECOND = 10  # fast Chinese has about 8 characters, and each counts as a word
LONE_WORDS, LONE_SECONDS = 2, 1.2  # at most, in a voice command
SHORTEST_REPEAT = 4  # words; fewer count where they are most of the text
_LONG_NUMBER = re.compile(r"\d[,.]?\d[,.]?\d|[$€£]\d|\w\.\.\.$")


class Fault(Flag):
    NONE = 0
    LOOP = auto()  # the engine stopped it for repeating itself
    TOKEN_LIMIT = auto()
    EMPTY = auto()  # there is speech, and no word
    SPARSE = auto()  # there are too few words for the speech: a sentence was probably skipped
    DENSE = auto()  # there are more words than the audio can hold
    REPEATS = auto()  # a phrase comes twice in a row, as it may from people or a misled model
    UNSURE = auto()
    NOISE = auto()  # the sound is probably not speech
    DIGITS = auto()  # there is a long number, or the text trails off where one may follow

    UNFINISHED = LOOP | TOKEN_LIMIT
    INCOMPLETE = UNFINISHED | EMPTY | SPARSE
    SUSPECT = INCOMPLETE | DENSE | REPEATS


def diagnose(window: Window, audio: Encoding, hypothesis: Hypothesis, limits: Thresholds) -> Fault:
    has_words = hypothesis.has_words
    rules = {
        Fault.LOOP: hypothesis.finish_reason == "repetition",
        Fault.TOKEN_LIMIT: hypothesis.finish_reason == "length",
        Fault.EMPTY: not has_words and window.speech_seconds > LONGEST_WORDLESS_SECONDS,
        Fault.SPARSE: has_words and _is_sparse(window, hypothesis, limits),
        Fault.DENSE: len(split_words(hypothesis.text)) > MOST_WORDS_PER_SECOND * window.seconds + 2,
        Fault.REPEATS: repeats(hypothesis),
        Fault.UNSURE: has_words and hypothesis.logprob < limits.low_logprob,
        Fault.DIGITS: bool(hypothesis.digit_strings or _LONG_NUMBER.search(hypothesis.text)),
        Fault.NOISE: _is_noise(window, audio, hypothesis, limits),
    }
    return Fault(sum(fault.value for fault, found in rules.items() if found))


def is_clear_speech(window: Window) -> bool:
    return window.speech_confidence >= CLEAR_SPEECH


def repeats(hypothesis: Hypothesis) -> bool:
    words = [default_process(word) for word in split_words(hypothesis.text)]
    return any(
        words[start : start + size] == words[start + size : start + 2 * size]
        for size in range(max(1, min(SHORTEST_REPEAT, len(words) // 3)), len(words) // 2 + 1)
        for start in range(len(words) - 2 * size + 1)
        if words[start] == words[start + size]
    )


def _is_sparse(window: Window, hypothesis: Hypothesis, limits: Thresholds) -> bool:
    seconds = window.speech_seconds - SECONDS_WITHOUT_TOKENS
    return len(hypothesis.tokens) < limits.fewest_tokens_per_second * seconds


def _is_noise(window: Window, audio: Encoding, hypothesis: Hypothesis, limits: Thresholds) -> bool:
    """The VAD lets some music and babble through. Text is dropped only on two separate signs."""
    if is_clear_speech(window):
        # Doubt about the language is no sign here: Croatian or Hindi shares its odds with another.
        no_speech = (audio.no_speech_prob or 0) > limits.no_speech_over_clear
        return no_speech and hypothesis.logprob < limits.low_logprob
    # A lone word has no context to make it probable, so the no-speech token is the better judge.
    is_lone = len(split_words(hypothesis.text)) <= LONE_WORDS and audio.no_speech_prob is not None
    is_lone = is_lone and window.speech_seconds <= LONE_SECONDS
    is_probable = is_lone or hypothesis.logprob > limits.fluent_logprob
    fluent = hypothesis.complete and hypothesis.has_words and is_probable
    no_speech = (audio.no_speech_prob or 0) > limits.no_speech_over_unclear or doubts_language(
        audio, limits
    )
    return no_speech or not fluent or _is_sparse(window, hypothesis, limits)


def doubts_language(audio: Encoding, limits: Thresholds) -> bool:
    """Whether the model is unsure of every language.

    For a model that never predicts that nobody speaks, this is the nearest sign.
    """
    top = max(audio.languages.values(), default=1)
    return audio.no_speech_prob is None and top < limits.language_of_speech
