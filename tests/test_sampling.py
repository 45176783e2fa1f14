import math
import subprocess
import sys

import pytest

from asr_server.errors import InvalidOption
from asr_server.sampling import RANGES, SamplingRequest, loop_period, resolve


def resolved(seconds=5, embeddings_in_prompt=False, **asked):
    return resolve(
        SamplingRequest(**asked),
        embeddings_in_prompt=embeddings_in_prompt,
        audio_seconds=seconds,
        room=444,
    )


@pytest.mark.parametrize("name", RANGES)
@pytest.mark.parametrize("value", [math.nan, math.inf, -3, 2**64])
def test_values_out_of_range_are_refused_by_name(name, value):
    with pytest.raises(InvalidOption, match=name):
        SamplingRequest(**{name: value})


def test_a_temperature_too_small_to_divide_by_is_greedy():
    greedy = resolved(temperature=1e-30, top_k=5, top_p=0.5, seed=1)
    assert (greedy.temperature, greedy.top_k, greedy.top_p, greedy.seed) == (0, 0, 1, None)
    sampled = resolved(temperature=0.01, top_k=5, top_p=0.5, seed=1)
    assert (sampled.temperature, sampled.top_k, sampled.top_p, sampled.seed) == (0.01, 5, 0.5, 1)


def test_the_token_budget_follows_the_audio_and_fits_the_context():
    assert [resolved(seconds).max_tokens for seconds in (0, 2, 30)] == [24, 84, 444]


def test_loops_are_found_and_ordinary_repetition_is_not():
    assert loop_period([1, 2, *list(range(100, 134)) * 3]) == 34
    assert loop_period([1, *[7, 8] * 18]) == 2
    assert loop_period([1, *[7, 8] * 10]) == 0
    assert loop_period(list(range(30)) * 2) == 0


def test_penalties_are_neutral_with_embeddings_in_the_prompt_and_kept_without():
    asked = {"repetition_penalty": 1.3, "presence_penalty": 0.5, "frequency_penalty": -1}
    assert resolved(embeddings_in_prompt=True, **asked) == resolved()
    assert vars(resolved(**asked)).items() >= asked.items()


def test_the_policy_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-S", "-c", "import asr_server.sampling"], check=True)
