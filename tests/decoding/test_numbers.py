"""No step of ours adds, doubles or drops a digit, and runs are counted from the audio."""

import re
from dataclasses import replace

import numpy as np
import pytest

from asr_server.options import Options
from asr_server.text.numbers import digits_of
from asr_server.transcript import text_of
from tests.support.speech import RATE, SENTENCES, errors, join, say, silence, talk

ENGLISH = Options(languages=("en",))
AMOUNT = ["The refund is one thousand,", "two hundred and fifty dollars,", "and forty cents."]


def brief(word):
    """The word in under a third of a second."""
    samples = say(word)
    first, last = np.flatnonzero(np.abs(samples) > 0.1 * np.abs(samples).max())[[0, -1]]
    return samples[first : min(last, first + RATE * 3 // 10)]


def digits(outcome):
    return digits_of(text_of(outcome.segments), "en")


def test_a_number_that_spans_pauses_is_not_written_twice(decode, writes):
    audio = talk(["The number is five five five,", "one two three,", "four five six seven."], 0.6)
    outcome, _ = decode(audio, writes("The number is 555-123-4567."), ENGLISH)
    assert text_of(outcome.segments) == "The number is 555-123-4567."


def test_a_run_that_has_grown_is_counted_again(decode, writes):
    audio = talk(["The code is", *["Seven, seven."] * 4, "Thank you very much."], 0.8)
    grown = writes(f"The code is {'7 ' * 15} Thank you very much.", decodings=2)
    text = text_of(decode(audio, grown, ENGLISH)[0].segments)
    assert len(re.findall("7|seven", text.lower())) == 8 and text.lower().endswith("very much.")


@pytest.mark.parametrize("pause", [0.1, 0.8])
def test_an_amount_is_written_once_and_lasts_as_long_as_its_speech(decode, writes, pause):
    text = f"The refund is $1,250.40. {SENTENCES[0]}"
    options = replace(ENGLISH, timing="words")
    outcome, _ = decode(talk([*AMOUNT, SENTENCES[0]], pause), writes(text), options)
    assert text_of(outcome.segments) == text and not outcome.warnings
    amount = outcome.segments[0].words[-1]
    assert amount.start < len(say(AMOUNT[0])) - RATE // 2
    assert amount.end == pytest.approx(len(talk(AMOUNT, pause)) - pause * RATE, abs=0.35 * RATE)


def test_a_sentence_that_was_skipped_beside_a_number_comes_back(decode, writes):
    spoken = ["The refund is forty dollars.", SENTENCES[0], SENTENCES[1]]
    outcome, _ = decode(talk(spoken), writes(f"The refund is $40. {SENTENCES[1]}"), ENGLISH)
    assert digits(outcome) == "40" and errors(spoken, text_of(outcome.segments)) <= 1


@pytest.mark.parametrize("written", [5, 7, 11])
@pytest.mark.parametrize("digit", ["seven", "four"])
def test_a_run_with_no_pause_has_as_many_digits_as_were_spoken(decode, writes, digit, written):
    figure = digits_of(digit, "en")
    audio = say(f"The code is eight two {' '.join([digit] * 7)} nine.")
    outcome, _ = decode(audio, writes(f"The code is 82{figure * written}9."), ENGLISH)
    assert digits(outcome) == f"82{figure * 7}9" and not outcome.warnings


def test_a_run_is_counted_though_the_next_try_hears_a_digit_as_a_word(decode, writes, whisper):
    def misheard(answer):
        heard = digits_of(b"".join(whisper.read(answer.tokens)[0]).decode(), "en")
        return writes(f"The code is ate {heard[1:]}.")(1, answer)

    audio = say(f"The code is eight two {' '.join(['seven'] * 7)} nine.")
    outcome, _ = decode(audio, writes(f"The code is 82{'7' * 9}9.", later=misheard), ENGLISH)
    assert text_of(outcome.segments) == f"The code is 82{'7' * 7}9."


def test_digits_that_were_skipped_come_back_though_each_is_brief(decode, writes):
    dictated = (
        part
        for word in ("six", "eight", "two", "six", "eight")
        for part in (brief(word), silence(0.3))
    )
    audio = join(talk(SENTENCES[:1]), *dictated, talk(SENTENCES[1:2]))
    outcome, _ = decode(audio, writes(" ".join(SENTENCES[:2])), ENGLISH)
    assert len(digits(outcome)) >= 4 or "Words may be missing" in outcome.warnings[0]


def test_a_live_piece_is_not_prompted_with_the_digits_before_it(decode, writes):
    [last] = decode(say("Call five one five."), writes("Call 515."), ENGLISH)[0].segments
    _, decodings = decode(say("Eight nine zero."), options=ENGLISH, follows=last)
    assert len(decodings[0].tokens) == 4


def test_keywords_still_hold_where_a_run_is_counted_again(decode, writes):
    audio = say(f"Katherine says that the code is eight two {' '.join(['seven'] * 7)} nine.")
    miscounted = writes("Kathryn says that the code is 82777779.", decodings=2)
    outcome, _ = decode(audio, miscounted, replace(ENGLISH, keywords=("Kathryn",)))
    assert digits(outcome) == "8277777779" and "Kathryn" in text_of(outcome.segments)


def test_a_run_that_cannot_be_counted_is_kept_with_a_warning(decode, writes):
    def fault(number, answer):
        return writes("The code is 4120000000056." if number == 1 else "The code is.")(1, answer)

    groups = ["The code is four one two,", *["zero, zero, zero, zero,"] * 2, "five six."]
    outcome, _ = decode(talk(groups, 1), fault, ENGLISH)
    assert digits(outcome) == "4120000000056" and "too many digits" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("second", "logprob", "expected"),
    [
        ("four, seven, seven, one", -0.1, "4771"),
        ("four, seven, seven, one", -0.5, "4871"),
        ("three, nine, two, six", -0.1, "4871"),  # that is the prompt
    ],
)
def test_unsure_digits_give_way_only_to_surer_ones(decode, writes, second, logprob, expected):
    def fault(number, answer):
        text, odds = ("4871", -0.5) if number == 1 else (second, logprob)
        return writes(f"The code is {text}.", odds)(1, answer)

    assert digits(decode(say("The code is four seven seven one."), fault, ENGLISH)[0]) == expected
