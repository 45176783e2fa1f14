import openai
import pytest

from tests.support.media import wav
from tests.support.speech import AMBIGUOUS_NAME, SENTENCES, errors, say


@pytest.fixture(scope="module")
def clip():
    return wav(say(SENTENCES[0]))


def test_json_and_text_hold_the_same_words(server, clip):
    text = server.transcribe(clip, language="en", temperature=0).text
    assert errors(SENTENCES[0], text) == 0
    assert server.transcribe(clip, response_format="text") == text + "\n"


def test_the_prompt_reaches_the_model(server):
    clip = wav(say(AMBIGUOUS_NAME))
    for name in ("John", "Jon"):
        assert name in server.transcribe(clip, prompt=f"{name} is here. Hello, {name}.").text


@pytest.mark.parametrize(
    ("field", "value"),
    [("temperature", 7), ("temperature", "nan"), ("temperature", "warm"), ("language", "xx"),
     ("language", "yue"), ("top_p", 0), ("top_p", 1.1), ("top_k", -5), ("top_k", 1.5),
     ("seed", 2**64), ("repetition_penalty", "nan"), ("repetition_penalty", 0),
     ("response_format", "pdf")],
)  # fmt: skip
def test_a_bad_field_gets_openais_error_body(server, clip, field, value):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.transcribe(clip, extra_body={field: value})
    assert refusal.value.body.keys() == {"message", "type", "param", "code"}
    assert (refusal.value.param, refusal.value.type) == (field, "invalid_request_error")


def test_a_missing_file_and_an_unknown_route_have_that_body_too(stand_in):
    missing = stand_in.http.post("/v1/audio/transcriptions", data={"model": "whisper-1"})
    assert (missing.status_code, missing.json()["error"]["param"]) == (400, "file")
    assert "Not Found" in stand_in.http.get("/v1/nothing").json()["error"]["message"]


def test_start_up_prints_a_few_readable_lines(server):
    lines = server.log.partition("curl")[0].partition("Loading")[2].splitlines()
    assert len(lines) < 9
    assert all(word in "".join(lines) for word in ["whisper-tiny", "vllm", "float", server.url])


@pytest.mark.parametrize(
    "fields",
    [{"top_p": 1e-300}, {"top_k": 2**31 - 1}, {"seed": 2**63 - 1}, {"temperature": 1e-300},
     {"repetition_penalty": 0.01, "temperature": 0.01}, {"repetition_penalty": 2}],
)  # fmt: skip
def test_values_at_the_edge_of_their_range_leave_the_engine_well(server, clip, fields):
    assert server.post(clip, **{"temperature": 1} | fields).status_code == 200
    assert errors(SENTENCES[0], server.transcribe(clip).text) == 0
