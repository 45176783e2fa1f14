import numpy as np
import pytest

from asr_server.audio import smart_turn
from asr_server.pipeline.turn_end import FINISHED, IN_DOUBT, UNFINISHED, silence_after
from tests.support.speech import SENTENCES, say


@pytest.mark.parametrize(
    ("text", "language", "completeness", "wait"),
    [
        ("Yes.", "en", 0.95, FINISHED),
        ("I would like a table.", "en", 0.01, IN_DOUBT),
        ("Does it hurt?", "en", 0.01, FINISHED),
        ("What is it for?", "en", 0.95, FINISHED),
        ("Send it to my office, and.", "en", 0.2, UNFINISHED),
        ("Ich komme später, weil", "de", 0.2, UNFINISHED),
        ("I would like, um,", "en", 0.95, UNFINISHED),
        ("Okay.", "en", 0.95, IN_DOUBT),
        ("My number is 415.", "en", 0.95, IN_DOUBT),
        ("My number is four one five, five five five", "en", 0.95, IN_DOUBT),
        ("My number is 415-555-0132.", "en", 0.95, FINISHED),
        ("The card is 4539 1488 0343.", "en", 0.95, IN_DOUBT),
        ("The card is 4539 1488 0343 6467.", "en", 0.95, FINISHED),
        ("I will take that one.", "en", 0.95, FINISHED),
        ("今天天气很好。", "zh", 0.95, FINISHED),
    ],
)
def test_the_words_and_the_sound_set_the_wait(text, language, completeness, wait):
    assert silence_after(text, language, 0.2, completeness) == wait


def test_an_um_that_the_model_left_out_holds_the_turn_but_a_last_breath_does_not():
    assert silence_after("My dad had a heart attack.", "en", 1.4, 0.01) == UNFINISHED
    assert silence_after("My dad had a heart attack.", "en", 1.4, 0.95) == FINISHED


def test_the_words_alone_judge_until_smart_turn_is_there():
    texts = ("It is broken.", "It is broken", "It is broken, because")
    waits = [silence_after(text, "en", 0.2, None) for text in texts]
    assert waits[0] < waits[1] < waits[2]


@pytest.mark.model
def test_smart_turn_gets_the_features_that_it_was_trained_on():
    from transformers import WhisperFeatureExtractor

    speech = say(SENTENCES[0])
    padded = np.pad(speech, (smart_turn.HEARD_SAMPLES - len(speech), 0))
    extract = WhisperFeatureExtractor(chunk_length=8)
    [expected] = extract(padded, sampling_rate=16_000, do_normalize=True).input_features
    assert np.abs(smart_turn.features(speech) - expected).max() < 0.01
