import asyncio
import re
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.audio.live import Boundary, TurnFinder, TurnRules
from asr_server.audio.raw import RawReader
from asr_server.audio.window import FRAME, Window
from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.pipeline.agreement import LocalAgreement
from asr_server.pipeline.deltas import Deltas
from asr_server.pipeline.excerpt import excerpt
from asr_server.pipeline.pieces import PieceTranscriber
from asr_server.pipeline.turn import Result, Turn
from asr_server.transcript import AudioLimits, Segment, Span, Token, text_of
from tests.support.live import pcm
from tests.support.speech import SENTENCES, pink_noise, say, talk

RULES = TurnRules(0.5, 300, 500)


@pytest.mark.parametrize(
    ("guesses", "final", "whole"),
    [
        (["We went to.", "We went to the par."], "We went to the park.", "We went to the park."),
        (
            ["I scream for it", "Ice cream for it is"],
            "Ice cream for it is.",
            "Ice cream for it is.",
        ),
        (
            ["Take twenty five of", "Take twenty five of them"],
            "Take 25 of them.",
            "Take 25 of them.",
        ),
        (["no no no no", "no no no no no"], "No, no, no, no, no, no.", "no no no no, no, no."),
        (["Um so we go", "Um so we go on"], "So we go on foot.", "Um so we go on foot."),
        (
            ["I really do want", "I really do want to go"],
            "I really do not want to go.",
            "I really do not want to go.",
        ),
        (
            ["And then he the", "And then he when the door"],
            "And then he the door",
            "And then he the door",
        ),
        (["今天天气很", "今天天气很好我"], "今天天气很好，我们走。", "今天天气很好，我们走。"),
    ],
)
def test_the_final_text_follows_on_from_what_was_sent(guesses, final, whole):
    agreement = LocalAgreement()
    text = "".join(map(agreement.confirm, guesses)) + agreement.finish(final)
    assert text == whole


@given(st.lists(st.integers(1, 20), max_size=8).map(sorted))
def test_guesses_that_grow_lose_and_double_nothing(lengths):
    words, agreement = " ".join(SENTENCES[:2]).split(), LocalAgreement()
    sent = "".join(agreement.confirm(" ".join(words[:length])) for length in lengths)
    assert sent + agreement.finish(" ".join(words)) == " ".join(words)


def found_in(samples, finder):
    return [found for step in finder.steps(samples) for found in finder.take(step)]


def test_turns_do_not_depend_on_how_the_client_cuts_its_audio():
    def boundaries(size):
        reader, finder = RawReader("pcm_s16le", 24_000), TurnFinder(RULES)
        chunks = (reader.decode(data[at : at + size])[0] for at in range(0, len(data), size))
        return [f for chunk in chunks for f in found_in(chunk, finder) if isinstance(f, Boundary)]

    data = pcm(talk(SENTENCES[:3], pause=1))
    assert boundaries(333) == boundaries(12_000) and len(boundaries(960)) == 6


def test_a_long_quiet_starts_no_turn_and_keeps_nothing():
    finder, hiss = TurnFinder(RULES), pink_noise(10, 0.002)
    assert not found_in(hiss, finder)
    tracemalloc.start()
    found = [event for _ in range(12) for event in found_in(hiss, finder)]
    traces = tracemalloc.take_snapshot().traces
    held = sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)
    tracemalloc.stop()
    assert not found and held < 2e6  # the two minutes are 7.7 MB


@pytest.mark.parametrize(
    "late", ["No, only half.", "In a case of attempted robbery, call the police at once."]
)
def test_a_phrase_that_is_found_among_the_words_sent_is_reported_and_doubles_none(late):
    before, after = "I will send the money.", "To your account on Friday if that is fine."
    agreement, final = LocalAgreement(), f"{before} {late} {after}"
    sent = "".join(agreement.confirm(f"{before} {after}") for _ in range(2))
    assert sent + agreement.finish(final) == f"{before} {after}"
    assert agreement.too_late(final) == [late] and not agreement.too_late(f"{before} {after}")


def decoded(text, written=None):
    tokens = tuple(Token(0, part.encode(), -1) for part in re.findall(r" ?\w+|\S", written or text))
    return (Segment(0, 1, text, "en", tokens, 0, 0, "stop"),)


def test_an_excerpt_has_its_tokens_though_a_replacement_changed_the_text():
    segments = decoded("My Livebox is red now.", " My live box is red now.")
    found = excerpt(segments, " Livebox is", " red now.")
    assert [token.data for token in found.tokens] == [b" live", b" box", b" is"]


def test_a_phrase_that_came_too_late_for_the_deltas_is_in_the_transcript():
    early = "I will send the money. To your account on Friday if that is fine."
    final = early.replace("money.", "money. No, only half.")

    deltas = Deltas()
    for second, text in enumerate((early, early, final), 1):
        deltas.add(Result(Outcome(decoded(text)), Span(0, 16_000 * second), text == final))
    assert (deltas.text, deltas.transcript.text) == (early, final) and deltas.outcome.warnings


@pytest.mark.parametrize(
    ("is_doubted", "later", "is_sent"), [(False, 1, True), (True, 1, False), (False, 0.2, False)]
)
def test_a_delta_needs_two_sure_results_from_different_audio(is_doubted, later, is_sent):
    deltas, outcome = Deltas(), Outcome(decoded(SENTENCES[0]), is_doubted=is_doubted)
    deltas.add(Result(outcome, Span(0, 64_000)))
    assert bool(deltas.add(Result(outcome, Span(0, 64_000 + 16_000 * later))).text) == is_sent


@pytest.mark.parametrize("is_soft_speech", [False, True])
def test_a_draft_is_final_unless_soft_speech_followed_it(is_soft_speech, monkeypatch):
    first, tail = say(SENTENCES[0]), 0.3 * is_soft_speech * say("Or not.")
    whole = Window(*steps_of(np.concatenate([first, np.zeros(8000, np.float32), tail])))
    model = SimpleNamespace(capabilities=SimpleNamespace(window_seconds=30))
    transcriber = PieceTranscriber(model, Options())
    monkeypatch.setattr(transcriber, "_transcribe", lambda *given: asyncio.sleep(0, "anew"))

    async def final():
        draft = asyncio.create_task(asyncio.sleep(0, "draft"))
        return await transcriber.confirm(whole[: len(first) // FRAME + 4], draft, whole)

    assert asyncio.run(final()) == ("anew" if is_soft_speech else "draft")


def steps_of(samples):
    """As if the live detector had heard nothing."""
    count = len(samples) // FRAME
    return samples[: count * FRAME], np.arange(count), np.zeros(count), np.zeros(count, bool)


def sent_for(guesses, final):
    agreement = LocalAgreement()
    return "".join(map(agreement.confirm, guesses)), agreement.finish(final)


@pytest.mark.parametrize(
    ("guesses", "final"),
    [
        (["My card 5500 6789 23", "My card 5500 6789 2345"], "My card 5500-6789-2345-9012"),
        (["So it is 415, 5", "So it is 415, 555"], "So it is 415-555-0132."),
        (["So it is four one five", "So it is four one five five"], "So it is 415-555-0132."),
        (["It was 15 euros and", "It was 15 euros and 99"], "It was €15.99."),
        (["Write to jo dot ash at", "Write to jo dot ash at ex"], "Write to jo.ash@example.com."),
        (["So it is 41111 and that is all of it"] * 2, "So it is 4111 and that is all of it."),
    ],
)
def test_no_part_of_a_number_is_sent_before_it_is_settled(guesses, final):
    assert "".join(sent_for(guesses, final)) == final


def test_a_short_number_does_not_hold_up_the_words_after_it():
    text = "We have 25 chairs in the old garden house"
    assert sent_for([text, text], text)[0] == "We have 25 chairs in the old garden"


def test_a_figure_that_the_final_text_changes_is_reported():
    agreement, text = LocalAgreement(), "We have {} chairs in the old garden house"
    for _ in range(2):
        agreement.confirm(text.format("twenty five"))
    assert not agreement.too_late(text.format(25))
    assert agreement.too_late(text.format(29)) == ["29"]


@pytest.mark.parametrize("quiet", [None, 0.35])
@pytest.mark.parametrize("pace", [0, 0.001])
def test_a_piece_that_ends_in_a_number_is_joined_to_the_next(pace, quiet):
    """The speaker pauses after 13 s, in the middle of an amount."""

    def start_final(audio):
        first, last = audio.positions[[0, -1]]
        text = "$500." if first else "It is $2,500." if last > 450 else "It is 2,000."
        return asyncio.create_task(asyncio.sleep(0, Outcome(decoded(text))))

    transcriber = transcriber_with(start_final)
    turn = Turn(lambda: transcriber, partials=False)
    levels = np.repeat(np.float32([1, 0, 1]), [410, 10, 80])
    audio = Window(levels.repeat(FRAME), np.arange(500), levels, levels > 0)

    async def speak():
        for at in range(0, 500, 10):
            await turn.hear(audio[at : at + 10], quiet)
            if pace:
                await asyncio.sleep(pace)
        turn.end()

    async def run():
        speaking = asyncio.create_task(speak())
        sent = [text_of(result.outcome.segments) async for result in turn.results()]
        await speaking
        return sent

    assert (
        asyncio.run(run()) == ["It is $2,500."] and transcriber.model.audio_seconds == audio.seconds
    )


def transcriber_with(start_final):
    model = SimpleNamespace(limits=AudioLimits(), audio_seconds=0, is_crowded=False)
    model.capabilities = SimpleNamespace(window_seconds=30)
    return SimpleNamespace(
        model=model,
        start_final=start_final,
        keep=lambda *piece: None,
        confirm=lambda drafted, draft, audio: draft,
    )


def pieces_of(levels, lengths):
    """The frames of each decoding that a turn starts, and of those that become its text."""
    levels, started = np.repeat(np.float32(levels), lengths), []
    audio = Window(levels.repeat(FRAME), np.arange(len(levels)), levels, levels > 0.5)

    def start_final(audio):
        started.append(len(audio))
        return asyncio.create_task(asyncio.sleep(0, Outcome(decoded("Words."))))

    transcriber = transcriber_with(start_final)

    async def run():
        turn = Turn(lambda: transcriber, partials=False)
        for at in range(0, len(audio), 2):
            await turn.hear(audio[at : at + 2], 0.35)
        turn.end()
        return [(r.span.start // FRAME, r.span.end // FRAME) async for r in turn.results()]

    return started, asyncio.run(run())


def test_the_draft_from_the_start_of_a_pause_is_the_final_text():
    assert pieces_of([1, 0], [60, 16]) == ([64], [(0, 64)])


@pytest.mark.parametrize("level", [1, 0.4])
def test_a_draft_is_dropped_if_even_a_soft_sound_follows(level):
    assert pieces_of([1, 0, level, 0], [60, 10, 10, 16]) == ([64, 84], [(0, 84)])


def test_a_long_draft_is_kept_when_speech_goes_on_and_no_audio_is_lost():
    assert pieces_of([1, 0, 1, 0], [400, 10, 50, 16]) == ([404, 60], [(0, 404), (404, 464)])
