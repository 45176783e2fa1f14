"""The model's first decoding is spoiled as Whisper spoils them. The check must mend it, or warn."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest

from asr_server.models.decoding.diagnose import Fault, diagnose
from asr_server.models.decoding.hypothesis import Hypothesis
from asr_server.models.tokens.base import SupportsTranscription
from asr_server.options import Options, Priority
from asr_server.transcript import Span, Token, text_of
from tests.support.digits import needs_espeak
from tests.support.media import read, wav
from tests.support.speech import (
    RATE,
    SENTENCES,
    chords,
    errors,
    join,
    say,
    say_in,
    silence,
    talk,
    words,
)

SPOKEN = SENTENCES[:4]
ENGLISH = Options(languages=("en",))


def without(number):
    return " ".join(SPOKEN[:number] + SPOKEN[number + 1 :])


class Untimed(SupportsTranscription):
    """Whisper, as a family that cannot time its tokens."""

    def __init__(self, whisper):
        for name in ("decoder", "vocabulary", "hint_tokens", "encode", "prompt", "read"):
            setattr(self, name, getattr(whisper, name))


@pytest.mark.parametrize("timing", ["none", "words"])
@pytest.mark.parametrize("skipped", [0, 1, 3])
def test_a_skipped_sentence_is_put_in_its_place(decode, writes, skipped, timing):
    outcome, _ = decode(talk(SPOKEN), writes(without(skipped)), replace(ENGLISH, timing=timing))
    assert words(text_of(outcome.segments)) == words(" ".join(SPOKEN)) and not outcome.warnings
    assert all(a.start < a.end <= b.start for a, b in pairwise(outcome.segments))
    assert all(bool(segment.words) == (timing == "words") for segment in outcome.segments)


def test_without_the_check_it_stays_lost(decode, writes):
    outcome, _ = decode(talk(SPOKEN), writes(without(1)), ENGLISH, check=False)
    assert text_of(outcome.segments) == without(1)


@pytest.mark.parametrize(("skipped", "pause"), [(0, 1), (2, 1), (2, 0.3)])
def test_a_model_with_no_word_times_is_checked_too(decode, writes, whisper, skipped, pause):
    audio, model = talk(SPOKEN, pause), Untimed(whisper)
    outcome, _ = decode(audio, writes(without(skipped)), ENGLISH, model=model)
    assert errors(SPOKEN, text_of(outcome.segments)) <= 1
    assert len(decode(audio, options=ENGLISH, model=model)[0].segments) == 1


def test_words_skipped_in_the_middle_of_a_breath_come_back_once(decode, writes):
    start, middle, end = (
        "Please bring a warm coat",
        "and two bottles of cold water and some fresh bread and a little cheese",
        "because my brother walks home this evening",
    )
    outcome, _ = decode(say(f"{start} {middle} {end}."), writes(f"{start} {end}."), ENGLISH)
    assert errors(f"{start} {middle} {end}", text_of(outcome.segments)) <= 2


@pytest.mark.parametrize(
    ("phrase", "pause"), [(SENTENCES[0], 0.3), (SENTENCES[0], 1), ("Good morning.", 1)]
)
def test_each_copy_of_a_repeated_phrase_is_written(decode, writes, phrase, pause):
    spoken = [phrase] * 3 + [SENTENCES[1]]
    outcome, _ = decode(talk(spoken, pause), writes(f"{phrase} {SENTENCES[1]}"), ENGLISH)
    assert words(text_of(outcome.segments)) == words(" ".join(spoken))


def test_speech_that_gives_no_reliable_text_is_named_with_its_times(decode, writes):
    def unsure(answer):
        return replace(answer, logprobs=(-2.0,) * len(answer.tokens))

    outcome, _ = decode(talk(SPOKEN), writes(without(1), later=unsure), ENGLISH)
    assert text_of(outcome.segments) == without(1)
    [warning] = outcome.warnings
    times = [len(talk(SPOKEN[:count])) / RATE for count in (1, 2)]
    stated = list(map(float, re.search(r"([\d.]+)-([\d.]+) s", warning).groups()))
    assert stated == pytest.approx([times[0], times[1] - 0.5], abs=0.3)


def test_words_that_come_back_unsure_are_kept_with_a_warning(decode, writes):
    def unsure(answer):
        return replace(answer, logprobs=(-0.8,) * len(answer.tokens))

    outcome, _ = decode(talk(SPOKEN), writes(without(3), later=unsure), ENGLISH)
    assert errors(SPOKEN, text_of(outcome.segments)) == 0 and "unsure" in outcome.warnings[0]


def test_a_brief_sound_is_listed_and_not_guessed_at(decode, writes):
    outcome, decodings = decode(
        talk([SPOKEN[0], "Well.", SPOKEN[1]], 1), writes(" ".join(SPOKEN[:2])), ENGLISH
    )
    assert len(decodings) == len(outcome.wordless) == 1 and not outcome.warnings


def test_music_between_sentences_gets_no_text(decode):
    outcome, _ = decode(join(talk(SPOKEN[:1]), chords(8), talk(SPOKEN[1:2])))
    assert errors(SPOKEN[:2], text_of(outcome.segments)) == 0


def test_more_words_than_the_speech_can_hold_get_a_warning(decode, writes):
    invented = writes(" ".join(SENTENCES[:4]), decodings=99)
    assert "more words than were spoken" in str(
        decode(say("Good morning."), invented, ENGLISH)[0].warnings
    )


@needs_espeak
def test_a_sentence_in_another_language_than_its_window_gets_its_own(decode):
    german = say_in(
        "de", "Guten Morgen, meine Damen und Herren. Heute sprechen wir über die Stadt."
    )
    outcome, _ = decode(join(talk(SPOKEN[:2], 1), german, silence(1), talk(SPOKEN[2:])))
    languages = [segment.language for segment in outcome.segments]
    assert languages[0] == languages[-1] == "en" and "de" in languages
    english = text_of(segment for segment in outcome.segments if segment.language == "en")
    assert errors(SPOKEN, english) <= 2


def test_unsure_words_in_the_wrong_language_are_replaced(decode, writes):
    invented = "Der Garten hinter dem Haus hat viele Blumen. Mein Bruder geht morgens zur Station."

    def fault(number, answer):  # the vote's language wins the first decoding
        return (
            writes(invented, -0.9)(1, answer)
            if number == 1
            else answer
            if number > 2
            else replace(answer, finish_reason="length")
        )

    outcome, _ = decode(talk(SPOKEN[:2], 1), fault, voted="de")
    assert errors(SPOKEN[:2], text_of(outcome.segments)) <= 1
    assert {segment.language for segment in outcome.segments} == {"en"}


def test_a_partial_result_that_skips_a_sentence_is_not_used(decode, writes):
    partial = replace(ENGLISH, priority=Priority.PARTIAL)
    assert not decode(talk(SPOKEN), writes(without(1)), partial)[0].segments
    assert decode(talk(SPOKEN), writes(without(3)), partial)[0].segments


@pytest.mark.parametrize(
    ("traditional", "expected"), [(False, "今天天气很好"), (True, "今天天氣很好")]
)
@pytest.mark.parametrize("written", ["今天天氣很好", "今天天气很好"])
def test_chinese_has_one_script_whatever_the_hints(decode, writes, written, traditional, expected):
    options = Options(languages=("zh",), traditional=traditional, keywords=("臺灣",))
    outcome, _ = decode(say("Good morning to you."), writes(written, decodings=99), options)
    assert text_of(outcome.segments) == expected


def test_traditional_names_are_not_converted_again(decode, writes):
    options, name = Options(languages=("zh",), traditional=True), "范先生是里長"
    outcome, _ = decode(say("Good morning to you."), writes(name, decodings=99), options)
    assert text_of(outcome.segments) == name


def test_a_long_run_with_no_pause_gets_a_warning(decode, writes):
    outcome, _ = decode(say("no " * 22), writes("No" + " no" * 24, decodings=99), ENGLISH)
    assert "more words than were spoken" in outcome.warnings[0]


def test_a_short_sentence_is_not_hidden_by_the_next_one_s_first_word(decode, writes, whisper):
    """Both open with "The", and that word is timed at the first."""

    class EarlyWord(Untimed):
        def align(self, readings, roughly=False):
            [spans] = whisper.align(readings)
            opening = b"".join(token.data for token in readings[0].tokens[:2])
            return [[Span(0, RATE // 2), *spans[1:]] if opening == b" The garden" else spans]

    spoken = ["The yellow door is shut.", SENTENCES[0]]
    outcome, _ = decode(talk(spoken, 1.2), writes(spoken[1]), ENGLISH, model=EarlyWord(whisper))
    assert words(text_of(outcome.segments)) == words(" ".join(spoken))


def test_a_lone_word_is_kept_though_neither_the_detector_nor_the_model_is_sure(whisper):
    [window] = read(wav(say("Up.")))[1]
    window = replace(window, probabilities=0.6 * window.probabilities)
    [audio] = whisper.encode([window.samples])

    def faults(text, no_speech_prob):
        hypothesis = Hypothesis((Token(0, text, -1.5),), "stop", "en", 0)
        heard = replace(audio, no_speech_prob=no_speech_prob)
        return diagnose(window, heard, hypothesis, whisper.thresholds)

    assert not faults(b"Up", 0.2) & Fault.NOISE
    assert faults(b"Up", 0.8) & faults(b"Up you go", 0.2) & Fault.NOISE
