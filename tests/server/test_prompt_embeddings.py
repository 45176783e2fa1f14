"""The digits model: real Fun-ASR weights, through vLLM's prompt embeddings, over HTTP."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile
import torch

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.tokens.engine.loading import choose_placement
from asr_server.settings import Settings
from tests.support.digits import FOLDER, needs_espeak, training, unseen
from tests.support.media import wav
from tests.support.models import model_class
from tests.support.server import started

pytestmark = needs_espeak


def test_sixteen_clients_half_of_them_with_a_penalty(digits_server):
    def ask(number):
        penalty = {"repetition_penalty": 1.3} if number % 2 else {}
        return digits_server.transcribe(clips[number][1], extra_body=penalty)

    clips = unseen(80)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, range(len(clips))))
    alone = [digits_server.transcribe(clip).text for _, clip in clips]
    assert [answer.text for answer in answers] == alone
    assert len(set(alone)) > len(clips) // 2  # or swapped answers would go unnoticed
    for number, answer in enumerate(answers):
        assert ("repetition_penalty" in str(getattr(answer, "warnings", ""))) == bool(number % 2)
    assert digits_server.log.count("repetition_penalty is forced") == 1
    assert digits_server.http.get("/health").status_code == 200


def test_every_option_can_be_sent_together(digits_server):
    extra = {"hotwords": "seven", "itn": False, "top_p": 0.5, "top_k": 5, "seed": 3}
    asked = {"language": "en", "temperature": 0.2, "extra_body": extra}
    right = [digits_server.transcribe(clip, **asked).text == text for text, clip in unseen(20)]
    assert sum(right) >= 15  # the model saw few prompts like this one in training


def test_float16_is_refused():
    allowed = model_class(find_checkpoint(str(FOLDER))).allows_float16
    with pytest.raises(ModelLoadError, match="float16"):
        choose_placement(Settings(dtype="float16"), allowed)


@pytest.mark.parametrize("format", ["text", "verbose_json", "srt", "vtt", "diarized_json"])
def test_every_format_has_the_words(digits_server, format):
    [(text, clip)] = unseen(1)
    answer = digits_server.transcribe(clip, response_format=format)
    assert text in getattr(answer, "text", answer)


def test_word_times_come_from_the_ctc_head(digits_server):
    lead = np.zeros(22_050 * 3)
    sounds = [soundfile.read(io.BytesIO(training().speak(["two", "seven", "nine"], 150)))[0]]
    voiced = np.flatnonzero(abs(sounds[0]) > 0.01) / 22_050 + 3
    answer = digits_server.timed(wav(np.hstack([lead, *sounds, lead]), 22_050))
    assert [word.word for word in answer.words] == ["two", "seven", "nine"]
    assert (answer.words[0].start, answer.words[-1].end) == pytest.approx(voiced[[0, -1]], abs=0.2)
    assert all(0.1 < word.end - word.start < 0.8 for word in answer.words)
    assert 0 < answer.segments[0].no_speech_prob < 0.3 and answer.language == "english"


def test_a_model_that_cannot_translate_says_which_can(digits_server):
    refusal = digits_server.post(unseen(1)[0][1], route="translations")
    assert refusal.status_code == 400
    assert all(part in refusal.text for part in ["fun-asr-digits", "translate", "whisper-small"])


@pytest.mark.parametrize("removed", ["ctc", "ctc.ctc_lo.bias"])
def test_without_all_ctc_tensors_word_times_are_refused_and_cues_estimated(tmp_path, removed):
    copy = shutil.copytree(FOLDER, tmp_path / "no-ctc")
    tensors = torch.load(copy / "model.pt")
    torch.save({k: v for k, v in tensors.items() if not k.startswith(removed)}, copy / "model.pt")
    [(text, clip)] = unseen(1)
    variables = {"HF_HOME": str(tmp_path)}
    with started("--model", copy, "--engine", "transformers", variables=variables) as server:
        with pytest.raises(openai.BadRequestError, match="cannot give word times"):
            server.wait_until_ready().timed(clip)
        [segment] = server.transcribe(clip, response_format="verbose_json").segments
        assert segment.text == text and 0 <= segment.start < 0.2 < 0.8 < segment.end
        subtitles = server.post(clip, response_format="srt")
        assert text in subtitles.text and "estimates" in subtitles.headers["x-asr-warnings"]
