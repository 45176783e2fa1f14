"""Each rule of the diagnosis, with no model."""

import numpy as np
import pytest

from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, Window
from asr_server.models.decoding.diagnose import Fault, diagnose
from asr_server.models.decoding.encoding import Encoding, Thresholds
from asr_server.models.decoding.hypothesis import Hypothesis
from asr_server.transcript import Token

TEXT = "the garden behind my old house has many yellow flowers"


def faults(text=TEXT, reason="stop", logprob=-0.3, seconds=3, vad=0.95, no_speech=0.1, top=0.99):
    frames = round(seconds * FRAMES_PER_SECOND)
    window = Window(
        np.zeros(frames * FRAME), np.arange(frames), np.full(frames, vad), np.ones(frames, bool)
    )
    tokens = tuple(Token(0, f" {word}".encode(), logprob) for word in text.split())
    audio = Encoding(languages={"en": top}, no_speech_prob=no_speech)
    return diagnose(window, audio, Hypothesis(tokens, reason, "en", 0), Thresholds())


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, Fault.NONE),
        ({"reason": "repetition"}, Fault.LOOP),
        ({"reason": "length"}, Fault.TOKEN_LIMIT),
        ({"text": "..."}, Fault.EMPTY),
        ({"text": "", "seconds": 0.5}, Fault.NONE),
        ({"seconds": 10}, Fault.NONE),
        ({"seconds": 11}, Fault.SPARSE),
        ({"text": f"{TEXT} has many yellow flowers"}, Fault.REPEATS),
        ({"text": f"{TEXT} yellow flowers"}, Fault.NONE),
        ({"text": "yes yes"}, Fault.REPEATS),
        ({"seconds": 0.6}, Fault.DENSE),
        ({"logprob": -1.1}, Fault.UNSURE),
        ({"no_speech": 0.9}, Fault.NONE),
        ({"no_speech": 0.9, "logprob": -1.1}, Fault.UNSURE | Fault.NOISE),
        ({"no_speech": None, "top": 0.4, "logprob": -1.1}, Fault.UNSURE),
        ({"vad": 0.55}, Fault.NONE),
        ({"vad": 0.55, "no_speech": 0.55}, Fault.NOISE),
        ({"vad": 0.55, "logprob": -0.9}, Fault.NOISE),
        ({"vad": 0.55, "no_speech": None}, Fault.NONE),
        ({"vad": 0.55, "no_speech": None, "top": 0.4}, Fault.NOISE),
    ],
)
def test_each_rule(case, expected):
    assert faults(**case) == expected
