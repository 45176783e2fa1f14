from dataclasses import replace

import pytest
import torch

from asr_server import sampling
from asr_server.models.whisper.beam_search import Beam, Branch, Search, WithBeamSearch
from asr_server.models.whisper.tensors import transformers_whisper
from asr_server.options import Options
from tests.support.models import finish, generate, parameters
from tests.support.speech import SENTENCES, errors, pink_noise, say

END, MOST_SEARCHES = 9, 4


@pytest.fixture
def engine(whisper, plain_engine):
    return WithBeamSearch(plain_engine, whisper.beam_decoder, MOST_SEARCHES)


@pytest.fixture(scope="module")
def prompts(whisper):
    """The noise makes the beams change places."""
    clips = [say(sentence) for sentence in SENTENCES[:3]]
    noisy = [(clip + pink_noise(10, 0.06)[: len(clip)]).astype("float32") for clip in clips]
    hints = ["", "A talk.", ""]
    return [
        whisper.prompt(audio, Options(prompt=hint), "en")
        for audio, hint in zip(whisper.encode(noisy), hints, strict=True)
    ]


def search(engine, prompts, **changes):
    for number, prompt in enumerate(prompts):
        engine.add(str(number), prompt, replace(parameters(engine), beams=5, **changes))
    ended = finish(engine, len(prompts))
    return [ended[str(number)] for number in range(len(prompts))]


def test_each_log_probability_is_what_transformers_gives_that_token(engine, whisper, prompts):
    model = transformers_whisper(whisper.decoder.folder, torch.float32)
    for prompt, found in zip(prompts, search(engine, prompts), strict=True):
        ids = torch.tensor([prompt.tokens + found.tokens])
        with torch.inference_mode():
            logits = model(decoder_input_ids=ids, encoder_outputs=(prompt.rows[None],)).logits
            logits[..., list(whisper.decoder.suppressed_tokens)] = -torch.inf
        expected = logits[0, len(prompt.tokens) - 1 :].log_softmax(1)
        assert found.finish_reason == "stop" and len(found.tokens) > 5
        assert found.logprobs == pytest.approx(
            [float(expected[at, token]) for at, token in enumerate(found.tokens)], abs=2e-3
        )


def test_searches_and_greedy_decodings_share_steps_and_not_words(engine, whisper):
    heard = whisper.encode([say(sentence) for sentence in SENTENCES[:3]], short=True)
    first, second, third = (whisper.prompt(audio, Options(), "en") for audio in heard)
    beams = replace(parameters(engine), beams=5)
    engine.add("aborted", third, beams)
    engine.add("greedy", first, parameters(engine))
    assert not engine.step()
    engine.add("searched", second, beams)
    engine.abort("aborted")
    ended = finish(engine, 2)
    assert ended.keys() == {"greedy", "searched"} and not engine.step()
    assert ended["greedy"] == generate(engine, [first])[0]
    assert errors(SENTENCES[1], b"".join(whisper.read(ended["searched"].tokens)[0]).decode()) == 0


def test_searches_that_attend_in_one_call_find_what_they_find_alone(
    engine, whisper, prompts, monkeypatch
):
    """As on a GPU. They join late, rest and end at different steps."""
    alone, ended = search(engine, prompts), {}
    monkeypatch.setattr(whisper.beam_decoder, "groups_windows", True)
    for number, prompt in enumerate(prompts):
        engine.add(str(number), prompt, replace(parameters(engine), beams=5))
        for resting in ({"1"}, set(), set()):
            ended |= engine.step(resting)
    ended |= finish(engine, len(prompts) - len(ended))
    for number, expected in enumerate(alone):
        assert ended[str(number)].tokens == expected.tokens
        assert ended[str(number)].logprobs == pytest.approx(expected.logprobs, abs=1e-3)


def test_a_search_stops_at_its_token_limit(engine, prompts):
    [found] = search(engine, prompts[:1], max_tokens=3)
    assert (len(found.tokens), found.finish_reason) == (3, "length")


def test_searches_are_limited_and_leave_room_for_others(engine, prompts):
    greedy = parameters(engine)
    beams = replace(greedy, beams=5)
    for number in range(MOST_SEARCHES):
        assert engine.has_room_for(beams)
        engine.add(str(number), prompts[0], beams)
    assert not engine.has_room_for(beams) and engine.has_room_for(greedy)


@pytest.mark.parametrize("stage", ["start", "step"])
def test_a_search_that_runs_out_of_memory_fails_alone(engine, whisper, prompts, monkeypatch, stage):
    def run_out(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(whisper.beam_decoder, stage, run_out)
    engine.add("searched", prompts[0], replace(parameters(engine), beams=5))
    engine.add("greedy", prompts[0], parameters(engine))
    reasons = {key: found.finish_reason for key, found in finish(engine, 2).items()}
    assert reasons == {"searched": "error", "greedy": "stop"}


def scripted(table):
    """Search with two beams, where `table` has the choices that follow each last token."""
    settings = sampling.resolve(
        sampling.SamplingRequest(), embeddings_in_prompt=False, audio_seconds=30, room=99, beams=2
    )
    state = Search(None, settings, [Beam(Branch(0, 0))])
    while True:
        state.advance([table[beam.branch.token] for beam in state.beams], (END,))
        if result := state.result():
            return result[0].tokens, result[1]


def test_a_worse_first_token_wins_if_its_sentence_is_likelier():
    table = {0: [(1, -0.6), (2, -0.9)], 1: [(3, -2), (4, -2)], 2: [(5, -0.1), (3, -5)]}
    table |= {token: [(END, -0.1), (6, -5), (7, -5)] for token in (3, 4, 5)}
    assert scripted(table) == ((2, 5, END), "stop")


def test_an_early_end_does_not_beat_a_long_sentence_by_its_total():
    table = {token: [(token + 1, -0.5), (END, -2.5), (20, -9)] for token in range(8)}
    table |= {8: [(END, -0.5), (20, -9)], 20: [(20, -9), (20, -9)]}
    assert scripted(table) == ((*range(1, 9), END), "stop")


def test_two_hard_words_after_a_sentence_do_not_end_the_search():
    steps = [-0.2] * 20 + [-1.2, -1.6] + [-0.1] * 10
    table = {100 + n: [(101 + n, logprob), (20, -19)] for n, logprob in enumerate(steps)}
    table[0], table[20], table[132] = table[100], [(20, -19)] * 2, [(END, -0.1), (20, -19)]
    table[120] = [*table[120], (END, -2.3)]
    assert scripted(table) == ((*range(101, 133), END), "stop")


def test_a_loop_of_certain_tokens_does_not_beat_one_unsure_word():
    table = {0: [(1, -1.5), (20, -9)], 1: [(END, -0.5), (2, -1.2), (20, -9)]}
    table |= {2: [(2, -0.01), (20, -9)], 20: [(20, -9)] * 2}
    assert scripted(table) == ((1, END), "stop")


def test_a_search_that_loops_says_so():
    assert scripted({0: [(1, -0.1), (2, -5)], 1: [(1, -0.1), (2, -5)], 2: [(1, -5), (2, -5)]}) == (
        (1,) * 36,
        "repetition",
    )


@pytest.mark.parametrize(
    ("asked", "beams"), [({}, 5), ({"temperature": 0.5}, 1), ({"repetition_penalty": 1.2}, 1)]
)
def test_sampling_and_penalties_take_the_place_of_a_search(asked, beams):
    request = sampling.SamplingRequest(**asked)
    given = {"embeddings_in_prompt": False, "audio_seconds": 1, "room": 9, "beams": 5}
    assert sampling.resolve(request, **given).beams == beams
