"""What happens when the model loops, stops early or runs out of tokens."""

from dataclasses import replace

import pytest

from asr_server.errors import TranscriptionFailed
from asr_server.models.decoding import remedies
from asr_server.models.tokens.prompts import Generation
from asr_server.options import Options
from asr_server.transcript import Span, text_of
from tests.support.speech import SENTENCES, chords, errors, talk, words

SPOKEN = SENTENCES[:4]


def looping(generation):
    tokens = generation.tokens[:3] * 14
    return Generation(tokens, (-0.1,) * len(tokens), "repetition")


def first_tokens(generation, count, reason):
    return Generation(generation.tokens[:count], generation.logprobs[:count], reason)


def test_a_good_window_is_decoded_once(decode):
    outcome, decodings = decode(talk(SPOKEN))
    assert errors(SPOKEN, text_of(outcome.segments)) <= 1 and len(decodings) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        looping,
        lambda generation: first_tokens(generation, 25, "length"),
        lambda generation: first_tokens(generation, 6, "stop"),
        lambda generation: first_tokens(generation, 0, "stop"),
    ],
    ids=["loop", "token limit", "early stop", "empty"],
)
def test_a_failed_window_is_retried_and_comes_back_whole(decode, spoil):
    outcome, _ = decode(
        talk(SPOKEN), lambda number, answer: spoil(answer) if number == 1 else answer
    )
    assert errors(SPOKEN, text_of(outcome.segments)) <= 1 and not outcome.warnings
    assert {segment.finish_reason for segment in outcome.segments} == {"stop"}


def test_retries_are_bounded_and_a_loop_that_stays_is_trimmed_and_flagged(decode):
    outcome, decodings = decode(talk(SPOKEN), lambda number, answer: looping(answer), check=False)
    leaves = len(outcome.segments)
    # Each piece of the tree of halves is decoded in both contexts, but for the whole window, which
    # has little padding. Each leaf gets two last tries.
    assert len(decodings) == 2 * (2 * leaves - 1) - 1 + 2 * leaves
    [warning] = outcome.warnings
    assert all(Span(each.start, each.end).times in warning for each in outcome.segments)
    assert outcome.segments
    for segment in outcome.segments:
        assert segment.finish_reason == "repetition" and len(words(segment.text)) <= 3


def test_text_that_stays_cut_short_is_never_passed_off_as_complete(decode):
    outcome, _ = decode(talk(SPOKEN[:1]), lambda _, answer: replace(answer, finish_reason="length"))
    assert "cut short" in outcome.warnings[0] and outcome.segments[0].finish_reason == "length"


def test_a_recited_prompt_is_decoded_again_without_it(decode, whisper):
    echo = tuple(whisper.vocabulary.encode(" Zorblax, Quixotry."))
    recite = lambda n, answer: Generation(echo, (-0.1,) * len(echo), "stop") if n == 1 else answer  # noqa: E731
    outcome, decodings = decode(talk(SPOKEN[:1]), recite, Options(keywords=("Zorblax", "Quixotry")))
    assert errors(SPOKEN[0], text_of(outcome.segments)) == 0
    assert [len(prompt.tokens) > 4 for prompt in decodings] == [True, False]


def unsure(number, answer):
    return replace(answer, logprobs=(-1.5,) * len(answer.tokens))


@pytest.mark.parametrize(("no_speech", "full"), [(0.1, [False]), (0.5, [False, True])])
def test_unsure_text_gets_the_full_context_only_if_it_may_be_noise(
    decode, whisper, monkeypatch, no_speech, full
):
    encode = whisper.encode
    monkeypatch.setattr(
        whisper,
        "encode",
        lambda *given: [replace(audio, no_speech_prob=no_speech) for audio in encode(*given)],
    )
    outcome, decodings = decode(talk(SPOKEN[:1]), unsure, Options(languages=("en",)))
    assert [len(prompt.rows) == 1500 for prompt in decodings] == full
    assert errors(SPOKEN[0], text_of(outcome.segments)) == 0


def test_unsure_text_from_paired_rows_is_decoded_again_from_every_row(decode):
    outcome, (paired, again) = decode(
        talk(SPOKEN[:1]), unsure, Options(languages=("en",), quality="fast")
    )
    assert len(paired.rows) == len(again.rows) // 2 + 1 and len(again.rows) < 1500
    assert errors(SPOKEN[0], text_of(outcome.segments)) == 0


def test_a_long_window_that_loops_is_halved_at_once(decode):
    speech = talk(SENTENCES[:6])
    assert remedies.LITTLE_PADDING_SECONDS < len(speech) / 16_000 < 27
    outcome, (whole, *halves) = decode(
        speech, lambda n, answer: looping(answer) if n == 1 else answer
    )
    assert len(halves) == 2 and all(len(half.rows) < len(whole.rows) for half in halves)
    assert errors(SENTENCES[:6], text_of(outcome.segments)) <= 2


@pytest.mark.parametrize(
    ("quality", "languages", "voted", "paired"),
    [
        ("balanced", ("en",), None, False),
        ("fast", ("en",), None, True),
        ("fast", (), "en", True),
        ("fast", (), None, False),
        ("fast", ("en", "de"), None, False),
        ("fast", (), "de", False),
        ("accurate", ("en",), None, False),
    ],
)
def test_which_windows_are_paired(decode, quality, languages, voted, paired):
    speech, options = talk(SPOKEN[:2]), Options(languages=languages, quality=quality)
    _, [prompt, *_] = decode(speech, options=options, voted=voted)
    assert (len(prompt.rows) < len(speech) / 320) == paired
    assert (len(prompt.rows) == 1500) == (quality == "accurate")


def test_a_model_with_no_figure_for_silence_invents_nothing_over_music(
    decode, whisper, monkeypatch
):
    monkeypatch.setattr(whisper, "_knows_silence", False)
    thanks = tuple(whisper.vocabulary.encode(" Thank you."))
    outcome, _ = decode(chords(20), lambda *_: Generation(thanks, (-0.5,) * len(thanks), "stop"))
    assert not outcome.segments and "taken for noise" in outcome.warnings[0]


def test_hints_reach_every_window(decode):
    outcome, decodings = decode(
        talk(SENTENCES), options=Options(prompt="A talk.", keywords=("Zorblax",))
    )
    hinted = [prompt.tokens for prompt in decodings if len(prompt.tokens) > 8]
    assert len(hinted) == len(outcome.segments) >= 2 and len(set(hinted)) == 1


@pytest.mark.parametrize("first", [0, 2, 8])
@pytest.mark.parametrize("hint", ["prompt", "keywords"])
def test_speech_that_opens_with_the_hints_words_keeps_them(decode, hint, first):
    spoken = SENTENCES[first : first + 5]
    options = Options(prompt=spoken[0]) if hint == "prompt" else Options(keywords=(spoken[0][:-1],))
    outcome, _ = decode(talk(spoken), options=options)
    assert errors(spoken, text_of(outcome.segments)) <= 2


def test_a_live_piece_follows_on_from_the_last_in_its_language_only(decode, whisper):
    [last] = decode(talk(SPOKEN[:1]))[0].segments
    outcome, decodings = decode(talk(SPOKEN), follows=last)  # and the speaker starts again
    assert b"yellow flowers" in b"".join(whisper.read(decodings[0].tokens)[0])
    assert errors(SPOKEN, text_of(outcome.segments)) <= 1
    _, decodings = decode(talk(SPOKEN[1:2]), follows=replace(last, language="de"))
    assert [len(prompt.tokens) for prompt in decodings] == [4]


def test_a_window_that_is_sure_of_its_language_is_not_translated_by_the_vote(decode):
    outcome, _ = decode(talk(SPOKEN), voted="de")
    assert errors(SPOKEN, text_of(outcome.segments)) <= 1 and outcome.segments[0].language == "en"


def test_music_has_no_say_in_the_recordings_language(decode):
    options = Options(vad_filter=False)
    assert decode(talk(SPOKEN), options=options)[0].ballot["en"] > 5
    assert not decode(chords(10), options=options)[0].ballot


@pytest.mark.parametrize("budget", [0, 1, 5, 12])
def test_remedies_stay_within_their_budget(decode, monkeypatch, budget):
    monkeypatch.setattr(remedies.decode_window, "__defaults__", (budget, None))
    outcome, decodings = decode(talk(SPOKEN), lambda number, answer: looping(answer), check=False)
    assert budget // 2 < len(decodings) <= 1 + budget and "cut short" in outcome.warnings[0]


@pytest.mark.parametrize("reason", ["error", "abort"])
def test_an_engine_failure_in_the_opening_check_fails_the_window(decode, reason):
    def fail_the_check(number, answer):
        return Generation((), (), reason) if number == 2 else answer

    with pytest.raises(TranscriptionFailed, match="engine failed"):
        decode(talk(SPOKEN[:1]), fail_the_check, Options(prompt="A talk."))


def test_with_speech_detection_off_text_over_noise_is_kept_with_a_warning(decode, whisper):
    thanks = tuple(whisper.vocabulary.encode(" Thank you."))
    written = Generation(thanks, (-0.9,) * len(thanks), "stop")
    options = Options(vad_filter=False)
    outcome, _ = decode(chords(10), lambda *_: written, options)
    assert text_of(outcome.segments) == "Thank you." and "may be invented" in outcome.warnings[0]


@pytest.mark.parametrize("invented_decodings, is_mended", [(1, True), (99, False)])
def test_a_searched_text_that_the_time_cannot_hold_gives_way_to_a_sound_greedy_one(
    decode, writes, invented_decodings, is_mended
):
    said, invented = "Close the window.", "Do go and sign up to my show so you do not miss a thing."
    fault = writes(invented, decodings=invented_decodings)
    outcome, decodings = decode(talk([said]), fault, Options(quality="accurate"))
    assert words(text_of(outcome.segments)) == words(said if is_mended else invented)
    [warning] = outcome.warnings
    assert ("a second try" if is_mended else "more words than were spoken") in warning
    assert len(decodings[0].rows) == 1500 > len(decodings[1].rows)


def test_a_sampled_text_had_no_search_to_give_way(decode, writes):
    invented = "Do go and sign up to my show so you do not miss a thing."
    options = Options(quality="accurate", temperature=0.5)
    _, decodings = decode(talk(["Close the window."]), writes(invented, decodings=99), options)
    assert {len(prompt.rows) for prompt in decodings} == {1500}
