import pytest

from asr_server.audio.repeats import repetitions
from tests.support.speech import SENTENCES, pink_noise, say, silence, talk


@pytest.mark.parametrize("voice", ["Linda", "John"])
@pytest.mark.parametrize("count", [5, 9])
def test_the_rounds_of_a_repeated_word_are_found_to_within_one(voice, count):
    found = repetitions(say(f"It is {'seven ' * count}two.", voice))
    assert abs(max(map(len, found)) - 1 - count) <= 1


def test_other_sound_has_no_long_repetition():
    for sound in (talk(SENTENCES[:6]), pink_noise(5, 0.1), silence(3), silence(0.01)):
        assert all(len(borders) - 1 < 4 for borders in repetitions(sound))
