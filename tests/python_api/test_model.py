import asyncio
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import asr_server
from tests.support.media import wav
from tests.support.server import MODEL, has_ended, wait_for
from tests.support.speech import RATE, SENTENCES, conversation, errors, resample, say, talk
from tests.support.stand_in import FOLDER, another


@pytest.fixture(scope="module")
def model():
    with asr_server.load(MODEL, engine="vllm") as loaded:
        yield loaded


@pytest.fixture(scope="module")
def stand_in_model(stand_in_family):
    with asr_server.load(str(FOLDER)) as loaded:
        yield loaded


@pytest.mark.model
def test_every_kind_of_input_gives_the_text(model, tmp_path):
    samples = say(SENTENCES[0])
    (path := tmp_path / "a.wav").write_bytes(data := wav(samples))
    stereo = np.stack([resample(samples, RATE, 44_100)] * 2)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe, path.open("rb") as file:
        inputs = [path, str(path), data, io.BytesIO(data), file, pipe.stdout, samples]
        inputs += [(samples * 32767).astype(np.int16), (stereo, 44_100), (stereo.T, 44_100)]
        results = model.transcribe_many(inputs, sample_rate=RATE, language="en")
        assert not file.closed
    assert [result.text for result in results] == [SENTENCES[0]] * len(inputs)


@pytest.mark.model
def test_samples_of_any_type_and_scale_give_the_text(model):
    whole = (say(SENTENCES[0]) * 32767).astype(np.int64)
    arrays = [(whole << bits).astype(np.int32) for bits in (0, 8, 16)]
    arrays += [whole, whole << 48, whole.tolist(), whole.astype(">i2"), (whole >> 8).astype("i1")]
    arrays += [whole.astype(np.float32), (whole << 16).astype(np.float64)]
    arrays += [(whole + 2**15).astype(kind) for kind in (np.uint16, np.uint32, np.int64)]
    arrays += [(whole + 2**15 >> 8).astype(np.uint8), whole.astype(np.uint16)]
    results = model.transcribe_many(arrays, sample_rate=RATE, language="en")
    assert [errors(SENTENCES[0], result.text) for result in results] == [0] * len(arrays)
    silent = [np.zeros(RATE, np.int32), np.full(RATE, 2**15, np.uint16)]
    assert [result.text for result in model.transcribe_many(silent, sample_rate=RATE)] == ["", ""]


def test_a_model_that_is_sent_to_another_process_says_what_to_do(stand_in_model):
    with pytest.raises(asr_server.AsrError, match="Load another in the child"):
        pickle.dumps(stand_in_model.transcribe)


def test_a_result_is_what_the_server_gives(model, server):
    data = wav(conversation(zip(["Linda", "John"] * 3, SENTENCES, strict=False)))
    sample = (talk(SENTENCES[8:10]), RATE)
    named = model.transcribe(data, known_speaker_names=["Ann"], known_speaker_references=[sample])
    assert named.speakers == ("Ann", "B") and named.language == "en"
    result = model.transcribe(data)
    assert result.words[1].word == " garden" and 0 < result.words[1].start < result.duration
    assert (
        result.render("srt", max_line_width=20)
        == server.post(data, response_format="srt", max_line_width=20).text
    )
    assert json.loads(result.render("verbose_json"))["text"] == result.text
    assert list(model.stream(data)) == list(result.segments)


@pytest.mark.parametrize(
    ("audio", "options", "advice"),
    [
        ("absent.wav", {}, "Cannot read absent.wav"),
        (b"not audio" * 9, {}, "not audio"),
        (np.zeros(9), {}, "sample_rate"),
        (["a.wav"], {}, "transcribe_many"),
        (io.StringIO(), {}, "binary"),
        (b"", {"langauge": "en"}, "Did you mean language"),
        (b"", {"temperature": 9}, "temperature"),
    ],
)
def test_mistakes_are_named(stand_in_model, audio, options, advice):
    with pytest.raises(asr_server.AsrError, match=advice):
        stand_in_model.transcribe(audio, **options)


def test_a_bad_recording_need_not_cost_the_others(stand_in_model):
    clip = wav(say(SENTENCES[1]))
    bad, good = stand_in_model.transcribe_many([b"x", clip], return_errors=True)
    assert isinstance(bad, asr_server.AsrError) and "not audio" in str(bad)
    assert good.text == stand_in_model.transcribe(clip).text != ""


@pytest.mark.model
def test_it_works_inside_an_event_loop_and_after_a_stream_is_dropped(model):
    async def cell():
        assert "garden" in next(model.stream(wav(talk(SENTENCES * 8)))).text
        return model.transcribe(wav(say(SENTENCES[2]))).text

    assert errors(SENTENCES[2], asyncio.run(cell())) == 0


def test_the_async_form(stand_in_model):
    async def use():
        async with asr_server.load_async(str(FOLDER)) as model:
            results = await asyncio.gather(*(model.transcribe(wav(say(s))) for s in SENTENCES[:2]))
            streamed = [segment.text async for segment in model.stream(wav(say(SENTENCES[0])))]
        with pytest.raises(asr_server.AsrError, match="closed"):
            await model.transcribe(b"")
        return [result.text for result in results], streamed

    before = psutil.Process().children()
    texts, streamed = asyncio.run(use())
    assert texts == [stand_in_model.transcribe(wav(say(s))).text for s in SENTENCES[:2]]
    assert streamed == texts[:1] != texts[1:]
    assert psutil.Process().children() == before


def test_a_plain_script_that_never_closes_leaves_no_process(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(say(SENTENCES[0])))
    another(tmp_path / "model", SENTENCES)
    (tmp_path / "script.py").write_text(
        "import sys, asr_server\n"
        "assert not {'numpy', 'pydantic', 'asyncio'} & set(sys.modules)\n"
        "from tests.support import stand_in; stand_in.register()\n"
        "model = asr_server.load('./model')\n"
        "print(model.transcribe('a.wav').text)\n"
        "assert 'torch' not in sys.modules\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    script = psutil.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes)
    children = wait_for(script.children)
    assert script.communicate(timeout=240) == (f"{SENTENCES[0]}\n", "")
    assert all(map(has_ended, children))


@pytest.mark.slow
def test_a_forked_child_is_told_what_to_do_and_harms_nothing(tmp_path, stand_in_model):
    (clip := tmp_path / "a.wav").write_bytes(wav(say(SENTENCES[0])))
    command = [sys.executable, Path(__file__).with_name("forking.py"), clip]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (result.returncode, result.stderr) == (0, "")
    *refusals, of_child, of_parent = result.stdout.splitlines()
    assert len(refusals) == 7 and all("Load another in the child" in line for line in refusals)
    assert of_child == of_parent == stand_in_model.transcribe(clip).text
