"""The digits model: real Fun-ASR weights, through vLLM's prompt embeddings, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from asr_server.engine.loading import choose_placement
from asr_server.errors import ModelLoadError
from asr_server.families import registry
from asr_server.families.checkpoint import find_checkpoint
from asr_server.settings import Settings
from tests.support.digits import FOLDER, needs_espeak, unseen

pytestmark = needs_espeak


def test_sixteen_clients_half_of_them_with_a_penalty(digits_server):
    def ask(number):
        penalty = {"repetition_penalty": 1.3} if number % 2 else {}
        return digits_server.transcribe(clips[number][1], extra_body=penalty)

    clips = unseen(160)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(len(clips))))
    right = [answer.text == text for answer, (text, _) in zip(answers, clips, strict=True)]
    print(f"{sum(right)} of {len(right)} exactly right")
    assert sum(right[::2]) >= 72 and sum(right[1::2]) >= 72
    for number, answer in enumerate(answers):
        assert ("repetition_penalty" in str(getattr(answer, "warnings", ""))) == bool(number % 2)
    assert digits_server.log.count("repetition_penalty is forced") == 1
    assert digits_server.http.get("/health").status_code == 200


def test_every_option_can_be_sent_together(digits_server):
    [(text, clip)] = unseen(1)
    extra = {"hotwords": "seven", "itn": False, "top_p": 0.5, "top_k": 5, "seed": 3}
    answer = digits_server.transcribe(clip, language="en", temperature=0.2, extra_body=extra)
    assert answer.text == text


def test_float16_is_refused():
    allowed = registry.capabilities(find_checkpoint(str(FOLDER))).allows_float16
    with pytest.raises(ModelLoadError, match="float16"):
        choose_placement(Settings(dtype="float16"), allowed)
