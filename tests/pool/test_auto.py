"""Which model answers for `auto`, with models that say what the test tells them to."""

import asyncio
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from asr_server.audio.window import FRAME, Window
from asr_server.catalogue import GRANITE, PARAKEET
from asr_server.errors import EngineUnavailable
from asr_server.messages import Outcome, WorkItem
from asr_server.options import Options, Priority
from asr_server.pool.auto.doubts import doubt_about, settled
from asr_server.pool.auto.route import Route
from asr_server.transcript import Segment, Token

WHISPER, TEXT = "whisper", "The garden has many flowers."
WINDOW = Window(np.zeros(FRAME, np.float32), np.arange(1), np.ones(1), np.ones(1, bool))


def says(text=TEXT, language="en", odds=0.99, warnings=()):
    tokens = tuple(Token(0, word.encode(), math.log(odds)) for word in text.split())
    segments = (Segment(0, 16_000, text, language, tokens, 0, 0, "stop"),) if text else ()
    return Outcome(segments, warnings, ballot=Counter({language: 1}))


def route(answers, voted=None, whisper=WHISPER, **options):
    """The models that were asked, the one whose answer was taken, that answer, and the vote."""
    asked, votes = [], []

    class Members:
        async def run(self, name, item, on_vote, must):
            if name not in answers:
                raise EngineUnavailable("It is not on disk.")
            asked.append(name)
            on_vote(item.voted or next(iter(answers[name].ballot)))
            signed = tuple(replace(each, model=name) for each in answers[name].segments)
            return (replace(answers[name], segments=signed),)

    item = WorkItem((WINDOW,), Options(**options), voted)
    [outcome] = asyncio.run(Route(Members().run, whisper, item).run(votes.append))
    [vote] = votes
    return asked, next((s.model for s in outcome.segments), None), outcome, vote


def every(language="en", granite=None):
    answer = says(language=language)
    return {GRANITE: granite or answer, PARAKEET: answer, WHISPER: answer}


@pytest.mark.parametrize(
    ("languages", "model"),
    [(["en"], GRANITE), (["pl"], PARAKEET), (["ar"], WHISPER), (["en", "ar"], WHISPER)],
)
def test_a_given_language_goes_to_its_best_model_alone(languages, model):
    assert route(every(languages[0]), languages=tuple(languages))[:2] == ([model], model)


@pytest.mark.parametrize(
    "options", [{"prompt": "Hi."}, {"temperature": 0.3}, {"presence_penalty": 1}]
)
def test_what_only_whisper_can_do_goes_to_whisper(options):
    assert route(every(), **options)[0] == [WHISPER]


def test_clear_english_needs_no_other_model_to_name_it():
    asked, _, _, vote = route(every())
    assert (asked, vote) == ([GRANITE], "en")


@pytest.mark.parametrize(("language", "model"), [("pl", PARAKEET), ("ca", WHISPER)])
def test_whisper_names_a_language_that_the_first_model_is_unsure_in(language, model):
    asked, taken, _, vote = route(every(language, granite=says(language="es", odds=0.8)))
    assert (taken, vote) == (model, language) and asked.count(WHISPER) == 1


def test_a_lone_word_has_its_language_from_whisper_and_its_text_from_the_better_model():
    asked, taken, _, vote = route(every(granite=says("Six.")))
    assert (asked[:2], taken, vote) == ([GRANITE, WHISPER], GRANITE, "en")


@pytest.mark.parametrize(
    "doubtful",
    [
        says(odds=0.5),
        says(""),
        says(warnings=("Words may be missing.",)),
        says("The card is 4111 1111."),
        says("The code is zero one four seven."),
        says("We meet at 7 thirty."),
        says("Write to jo at example dotcom."),
    ],
)
def test_whisper_gives_a_second_opinion(doubtful):
    assert route(every(granite=doubtful), voted="en")[:2] == ([GRANITE, WHISPER], WHISPER)


@pytest.mark.parametrize("plain", [says("First, I am 39, with two sons."), says("Left.", odds=0.5)])
def test_a_plain_count_or_an_unsure_word_needs_none(plain):
    assert route(every(granite=plain), voted="en")[0] == [GRANITE]


@pytest.mark.parametrize(("odds", "model"), [(0.99, GRANITE), (0.5, None)])
def test_a_second_opinion_of_silence_replaces_only_unsure_text(odds, model):
    answers = {GRANITE: says("The code is 4 1 1 1.", odds=odds), WHISPER: says("")}
    assert route(answers, voted="en")[1] == model


@pytest.mark.parametrize(
    ("texts", "asked_about"),
    [
        (["Hello.", "It costs $40.", "Bye."], slice(1, 2)),
        (["Hello.", "Dial 4.", "1.", "5 now.", "Bye."], slice(1, 4)),
        (["It is 1984.", "Yes.", "Or 1985.", "Bye."], slice(0, 3)),
        (["Soon, i.e. not now.", "In March.au.", "Bye."], slice(1, 2)),
    ],
)
def test_only_the_sentences_with_a_hard_number_or_an_address_are_asked_about(texts, asked_about):
    frames = np.arange(64 * len(texts))  # each sentence has 40, and then a pause
    window = Window(np.zeros(len(frames) * FRAME), frames, np.ones(len(frames)), frames % 64 < 40)
    segments = tuple(
        replace(says(text).segments[0], start=64 * n * FRAME, end=(64 * n + 40) * FRAME)
        for n, text in enumerate(texts)
    )
    doubt = doubt_about(window, Outcome(segments))
    assert doubt.window.extent() == (segments[asked_about][0].start, segments[asked_about][-1].end)
    expected = list(texts)
    expected[asked_about] = ["Whisper has this to say."]
    outcome = settled(Outcome(segments), doubt, says("Whisper has this to say."))
    assert [segment.text for segment in outcome.segments] == expected


@pytest.mark.parametrize(("year", "model"), [("1984", GRANITE), ("1994", WHISPER)])
def test_a_second_opinion_with_the_same_numbers_changes_no_word(year, model):
    answers = {GRANITE: says("Orwell wrote 1984."), WHISPER: says(f"Or well, wrote {year}!")}
    assert route(answers, voted="en")[1] == model


def test_whisper_s_ballot_stands_for_a_text_that_is_too_short_to_tell():
    unsure = replace(says("Nine."), ballot=Counter({"pt": 0.02}))
    assert route(every(granite=unsure))[2].ballot == {"en": 1}


def test_a_filler_does_not_come_back_with_the_second_opinion():
    assert not route({GRANITE: says(""), WHISPER: says("Um.")}, "en")[2].segments


def test_a_doubtful_partial_result_is_marked_and_gets_no_second_opinion():
    asked, _, outcome, _ = route(every(granite=says(odds=0.5)), "en", priority=Priority.PARTIAL)
    assert asked == [GRANITE] and outcome.segments and outcome.is_doubted


@pytest.mark.parametrize(
    ("missing", "model"), [([GRANITE], PARAKEET), ([GRANITE, PARAKEET], WHISPER)]
)
@pytest.mark.parametrize("voted", ["de", None])
def test_the_next_best_model_answers_for_one_that_cannot_be_had(missing, model, voted):
    answers = {name: answer for name, answer in every("de").items() if name not in missing}
    assert route(answers, voted)[1] == model


WITH_NO_WHISPER = pytest.mark.parametrize("whisper", [WHISPER, None])  # not on disk, or light


@WITH_NO_WHISPER
@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (says(odds=0.6), {"languages": ("en",)}),
        (says("Left.", odds=0.6), {}),
        (says(f"{TEXT} {TEXT}", odds=0.88), {}),
        (says("The card is 4111 1111."), {}),
    ],
)
def test_with_no_whisper_doubtful_text_is_kept_with_a_warning(whisper, answer, options):
    asked, taken, outcome, _ = route({GRANITE: answer, PARAKEET: says()}, None, whisper, **options)
    assert asked == [taken] == [GRANITE] and "no second model" in outcome.warnings[0]


@WITH_NO_WHISPER
@pytest.mark.parametrize("voted", ["en", None])
def test_with_no_whisper_the_other_conformer_hears_what_the_first_cannot(whisper, voted):
    answers = {GRANITE: says(odds=0.7), PARAKEET: says(language="pl")}
    _, taken, outcome, vote = route(answers, voted, whisper)
    assert (taken, vote, outcome.warnings) == (PARAKEET, voted or "pl", ())


@WITH_NO_WHISPER
@pytest.mark.parametrize("others", [{}, {PARAKEET: says("Wa jahdu su.", "mt", 0.88)}])
def test_with_no_whisper_an_unknown_language_gives_no_text(whisper, others):
    _, _, outcome, vote = route({GRANITE: says(odds=0.85)} | others, None, whisper)
    assert not (outcome.segments or vote) and outcome.not_understood
    assert ("not on disk" in outcome.warnings[0]) == bool(whisper or not others)


@pytest.mark.parametrize("voted", ["en", None])
def test_the_light_build_leaves_out_a_foreign_sentence_among_english_ones(voted):
    [english], [foreign] = says(f"{TEXT} {TEXT}").segments, says("Angek b the.", odds=0.8).segments
    mixed = replace(says(), segments=(english, replace(foreign, start=16_000, end=32_000)))
    _, _, outcome, _ = route({GRANITE: mixed}, voted, None)
    assert [segment.text for segment in outcome.segments] == [english.text]
    assert "1.0-2.0 s" in outcome.not_understood[0]


@pytest.mark.parametrize(("other", "model"), [(TEXT, GRANITE), ("Wa jahdu su bihulus.", None)])
def test_two_models_that_agree_are_believed(other, model):
    answers = {GRANITE: says(odds=0.89), PARAKEET: says(other, odds=0.86)}
    assert route(answers, None, None)[1] == model


@pytest.mark.parametrize("options", [{"prompt": "Hi."}, {"languages": ("en", "ja", "pl")}])
def test_the_light_build_does_what_it_can_of_whisper_s_work(options):
    assert route(every(), None, None, **options)[:2] == ([GRANITE], GRANITE)


def test_the_light_build_says_why_a_language_s_model_cannot_be_had():
    with pytest.raises(EngineUnavailable, match="not on disk"):
        route({GRANITE: says()}, None, None, languages=("pl",))


def test_with_no_model_for_a_language_there_is_an_error_and_no_nonsense():
    with pytest.raises(EngineUnavailable, match="not on disk"):
        route({GRANITE: says()}, languages=("ar",))
