"""Parity of the engines, and the ways in which vLLM can be hurt."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

import psutil
import pytest
import torch
import transformers

from asr_server.errors import InvalidPrompt, ModelLoadError
from asr_server.models.tokens.engine import handover
from asr_server.models.tokens.engine.vllm_engine import check_no_preemption
from asr_server.models.whisper.context import MEASURED, Shortcuts
from asr_server.options import Options
from tests.support.models import finish, generate, load_family, parameters, start_engine
from tests.support.server import wait_for
from tests.support.speech import RATE, SENTENCES, say


@pytest.fixture(scope="module")
def engines(whisper):
    return {name: start_engine(whisper, name) for name in ("vllm", "transformers", "own")}


@pytest.fixture(params=["vllm", "transformers", "own"])
def engine(request, engines):
    return engines[request.param]


@pytest.fixture(scope="module")
def prompts(whisper):
    heard = whisper.encode([say(sentence) for sentence in SENTENCES[:4]])
    return [whisper.prompt(audio, Options(), "en") for audio in heard]


@pytest.fixture(scope="module")
def reference(checkpoint):
    """transformers' own Whisper, from audio to tokens."""
    processor = transformers.WhisperProcessor.from_pretrained(checkpoint.folder)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(checkpoint.folder)

    def transcribe(sentence, prompt=None):
        features = processor(say(sentence), sampling_rate=RATE, return_tensors="pt").input_features
        hint = {"prompt_ids": processor.get_prompt_ids(prompt, "pt")} if prompt else {}
        tokens = model.generate(features, language="en", task="transcribe", **hint)[0].tolist()
        return tuple(token for token in tokens if token < model.config.eos_token_id)

    return transcribe


@pytest.fixture(scope="module")
def expected(reference):
    tokens = [reference(sentence) for sentence in SENTENCES[:4]]
    assert len(set(tokens)) == 4
    return tokens


def tokens_of(generations):
    return [generation.tokens for generation in generations]


def test_same_tokens_as_transformers_own_whisper(engine, prompts, expected):
    answers = generate(engine, prompts)
    assert tokens_of(answers) == expected
    assert {answer.finish_reason for answer in answers} == {"stop"}


def test_the_cache_is_given_back_only_when_idle_and_works_afterwards(engines, prompts, expected):
    engine = engines["vllm"]
    engine.add("running", prompts[0], parameters(engine))
    engine.step()
    engine.release_memory()
    assert finish(engine, 1)["running"].tokens == expected[0]
    held = psutil.Process().memory_info().rss
    engine.release_memory()
    assert held - psutil.Process().memory_info().rss > 1500 * 3072 * 4  # one window's audio
    assert tokens_of(generate(engine, prompts)) == expected


def handed_over(first, load_vllm, prompts, monkeypatch):
    """The tokens of a prompt that has begun before the handover, and of one that begins after."""
    monkeypatch.setattr(handover, "HANDOVER_SECONDS", 1e-9)
    engine = handover.Handover(first, load_vllm)
    engine.add("before", prompts[0], parameters(engine))
    engine.step()
    engine.add("dropped", prompts[2], parameters(engine))
    engine.abort("dropped")
    wait_for(lambda: not engine._importing.is_alive())
    engine.add("after", prompts[1], parameters(engine))
    ended = finish(engine, 2)
    return engine._latest, tokens_of([ended.pop("before"), ended.pop("after"), *ended.values()])


def test_vllm_takes_over_and_loses_no_prompt(engines, prompts, expected, monkeypatch):
    latest, tokens = handed_over(engines["own"], lambda: engines["vllm"], prompts, monkeypatch)
    assert latest is engines["vllm"] and tokens == expected[:2]


def test_the_first_engine_goes_on_if_vllm_does_not_start(
    engines, prompts, expected, monkeypatch, caplog
):
    latest, tokens = handed_over(engines["own"], lambda: 1 / 0, prompts, monkeypatch)
    assert latest is engines["own"] and tokens == expected[:2]
    assert "vLLM did not start" in caplog.text


def test_same_tokens_after_a_prompt(engine, whisper, reference):
    audio = whisper.encode([say(SENTENCES[0])])[0]
    prompt = whisper.prompt(audio, Options(prompt="we speak in lower case"), "en")
    assert generate(engine, [prompt])[0].tokens == reference(SENTENCES[0], "we speak in lower case")


@pytest.mark.parametrize(
    "asked", [{}, {"repetition_penalty": 1.8}, {"presence_penalty": 2, "frequency_penalty": 1}]
)
@pytest.mark.parametrize("name", ["vllm", "own"])
def test_engines_agree_on_log_probabilities_and_penalties(engines, prompts, name, asked):
    ours, oracle = (generate(engines[n], prompts, **asked) for n in (name, "transformers"))
    assert tokens_of(ours) == tokens_of(oracle)
    for one, other in zip(ours, oracle, strict=True):
        assert one.logprobs == pytest.approx(other.logprobs, abs=2e-3)


def test_rows_of_different_lengths_stay_with_their_prompts(engines, prompts):
    mixed = [replace(p, rows=p.rows[: 400 + 131 * n]) for n, p in enumerate(prompts)]
    ours, oracle, own = (generate(engine, mixed, room=14) for engine in engines.values())
    assert tokens_of(ours) == tokens_of(own) == tokens_of(oracle)


def test_an_int8_decoder_writes_the_same_words(checkpoint, prompts, expected, monkeypatch):
    for key in MEASURED:
        monkeypatch.setitem(MEASURED, key, Shortcuts(int8_decoder=True))
    model = load_family(checkpoint, int8=True)
    if not model.decoder.int8_layers:
        pytest.skip("torch has no int8 kernels for this CPU")
    engine = start_engine(model, "vllm")
    together, [alone] = generate(engine, prompts), generate(engine, prompts[:1])
    assert tokens_of(together) == expected
    assert alone.logprobs == pytest.approx(together[0].logprobs, abs=1e-5)


@pytest.mark.parametrize("asked", [{}, {"temperature": 1, "seed": 3}])
def test_prompts_that_rest_now_and_then_end_as_if_they_had_not(engine, prompts, asked):
    expected = generate(engine, prompts, room=20, **asked)
    keys, choices, ended = [f"resting {n}" for n in range(len(prompts))], Random(0), {}
    for key, prompt in zip(keys, prompts, strict=True):
        engine.add(key, prompt, parameters(engine, room=20, **asked))
        ended |= engine.step(set(keys) - {key})
    for _ in range(25):
        ended |= engine.step(set(keys[1:]))
    assert list(ended) == keys[:1]
    for _ in range(200):
        ended |= engine.step(set(choices.sample(keys, 2)))
    assert [ended[key].tokens for key in keys] == tokens_of(expected)


def test_the_token_limit_is_reported(engine, prompts, expected):
    [answer] = generate(engine, prompts[:1], room=3)
    assert (answer.tokens, answer.finish_reason) == (expected[0][:3], "length")


def test_a_seed_repeats_its_sample(engine, prompts):
    asked = {"temperature": 1, "top_k": 50, "top_p": 0.99, "seed": 2**63 - 1, "room": 30}
    first, second = generate(engine, [prompts[0]] * 2, **asked)
    assert first.tokens == second.tokens


def test_a_full_batch_at_full_length_is_never_preempted(engines, whisper):
    engine = engines["vllm"]
    audio = whisper.encode([say(SENTENCES[0])])[0]
    prompt = whisper.prompt(audio, Options(prompt="word " * 300), "en")
    prompt = replace(prompt, tokens=prompt.tokens[:200] + prompt.tokens)  # into the last block
    for slot in range(engine.slots):
        engine.add(f"full-{slot}", prompt, parameters(engine, room=448 - len(prompt.tokens)))
    scheduler = engine._engine.engine_core.engine_core.scheduler
    ended = engine.step()
    assert len(scheduler.running) + len(ended) == engine.slots  # all admitted in one step, too
    running = list(scheduler.running)
    finish(engine, engine.slots - len(ended))
    assert not any(request.num_preemptions for request in running)


def test_a_cache_that_could_run_out_is_refused():
    with pytest.raises(ModelLoadError, match=r"64 blocks .* needs 65"):
        check_no_preemption(SimpleNamespace(block_size=128, num_gpu_blocks=64), 128, 65)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: {"rows": p.rows.index_fill(0, torch.tensor([7]), torch.nan)}, "384 of the"),
        (lambda p: {"rows": p.rows.double() * 1e300}, "not finite"),
        (lambda p: {"rows": p.rows[:0]}, "0 audio rows"),
        (lambda p: {"rows": p.rows.repeat(2, 1)}, "3000 audio rows.*1500"),
        (lambda p: {"rows": p.rows[:, :100]}, "100.*384"),
        (lambda p: {"tokens": (10**6,)}, "token ids"),
        (lambda p: {"tokens": p.tokens * 100}, "do not fit"),
    ],
)
def test_a_harmful_prompt_is_refused_and_spoils_no_other(
    engine, prompts, expected, change, message
):
    with pytest.raises(InvalidPrompt, match=message):
        generate(engine, [replace(prompts[0], **change(prompts[0]))])
    assert tokens_of(generate(engine, prompts[1:2])) == expected[1:2]


def test_float64_rows_are_converted(engine, prompts, expected):
    prompt = replace(prompts[0], rows=prompts[0].rows.double())
    assert tokens_of(generate(engine, [prompt])) == expected[:1]


def test_overwriting_the_rows_afterwards_changes_nothing(engine, prompts, expected):
    rows = prompts[0].rows.clone()
    engine.add("reused", replace(prompts[0], rows=rows), parameters(engine))
    rows.copy_(prompts[1].rows)
    assert finish(engine, 1)["reused"].tokens == expected[0]


def test_abort_ends_a_prompt_and_only_that_one(engine, prompts, expected):
    engine.add("dropped", prompts[0], parameters(engine, room=5))
    engine.add("kept", prompts[1], parameters(engine))
    engine.step()
    assert engine.abort("dropped").finish_reason == "abort"
    assert {key: answer.tokens for key, answer in finish(engine, 1).items()} == {
        "kept": expected[1]
    }


def test_a_loop_ends_the_same_way_on_every_engine(engines, prompts):
    # Negative penalties reward repeating, which makes a real loop.
    asked = {"frequency_penalty": -2, "presence_penalty": -2, "repetition_penalty": 0.05}
    answers = [generate(engine, prompts[:1], room=300, **asked)[0] for engine in engines.values()]
    assert {answer.finish_reason for answer in answers} == {"repetition"}
    assert len(set(tokens_of(answers))) == 1
