"""A program written for the hosted API, and the habits of real clients."""

import json
import math

import openai
import pytest
from openai.types.audio import TranscriptionDiarized, TranscriptionVerbose

from asr_server import __version__
from tests.support.media import parse_subtitles, wav
from tests.support.server import MODEL
from tests.support.speech import RATE, SENTENCES, errors, silence, talk, words


@pytest.fixture(scope="module")
def clip():
    return wav(talk(SENTENCES[:1]))


@pytest.fixture(scope="module")
def long():
    return wav(talk(SENTENCES))


def test_every_format_has_the_same_words(server, long):
    text = server.transcribe(long).text
    assert server.transcribe(long, response_format="text") == text + "\n"
    assert server.transcribe(long, response_format="diarized_json").text == text
    verbose = server.timed(long)
    assert verbose.text == "".join(segment.text for segment in verbose.segments) == text
    assert [word.word.lower() for word in verbose.words] == words(text)
    for format in ("srt", "vtt"):
        cues = parse_subtitles(server.transcribe(long, response_format=format))
        assert " ".join(cue[2] for cue in cues).split() == text.split()


def test_detailed_answers_fit_the_sdks_types_and_name_their_source(server, clip, checkpoint):
    body = server.post(clip, response_format="verbose_json").json()
    verbose = TranscriptionVerbose.model_validate(body, strict=True)
    assert (verbose.language, verbose.task, verbose.words) == ("english", "transcribe", None)
    assert verbose.duration == pytest.approx(len(talk(SENTENCES[:1])) / RATE, abs=0.001)
    assert verbose.usage.seconds == math.ceil(verbose.duration)
    assert (verbose.model, verbose.model_revision) == (MODEL, checkpoint.revision)
    assert verbose.server_version == __version__
    [segment] = verbose.segments
    assert -0.5 < segment.avg_logprob < 0 < segment.no_speech_prob < 0.3 and len(segment.tokens) > 8
    TranscriptionDiarized.model_validate(server.post(clip, response_format="diarized_json").json())


@pytest.mark.parametrize("format", ["json", "text", "verbose_json", "srt", "vtt", "diarized_json"])
@pytest.mark.parametrize("stream", ["true", "false"])
def test_silence_is_a_valid_answer_in_every_format(stand_in, format, stream):
    answer = stand_in.post(wav(silence(2)), response_format=format, stream=stream)
    assert answer.status_code == 200
    if answer.headers["content-type"].startswith("text/event-stream"):
        done = json.loads(answer.text.rpartition("data: ")[2])
        assert (done["type"], done["text"]) == ("transcript.text.done", "")
    elif format.endswith("json"):
        assert answer.json()["text"] == ""
    else:
        assert answer.text.strip() == ("WEBVTT" if format == "vtt" else "")


def test_skipped_seconds_are_reported(stand_in):
    answer = stand_in.transcribe(
        wav([*silence(20), *talk(SENTENCES[:1])]), response_format="verbose_json"
    )
    assert 19 < answer.skipped_seconds < 21


def test_logprobs_spell_the_text(server, clip):
    answer = server.transcribe(clip, include=["logprobs"])
    assert (
        bytes(int(b) for entry in answer.logprobs for b in entry.bytes).decode().strip()
        == answer.text
    )
    assert all(entry.logprob <= 0 for entry in answer.logprobs)
    assert answer.languages[0].code == "en"


def test_models_are_listed_and_found_by_any_of_their_names(server):
    assert [model.id for model in server.client.models.list()] == [
        MODEL,
        "garden-centre",
        "careful",
    ]
    for name in (MODEL, "whisper-tiny", "whisper-1", "gpt-4o-mini-transcribe-2025-12-15"):
        assert server.client.models.retrieve(name).root == MODEL
    with pytest.raises(openai.NotFoundError, match=MODEL):
        server.transcribe(b"", model="whisper-huge")


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"model": "gpt-transcribe", "language": "", "prompt": "", "temperature": ""},
        {"language": "auto"},
        {"language": "EN-us", "vad_filter": "true", "beam_size": "5"},
        {"languages[]": ["English", "de"]},
        {"hotwords": "garden, house", "keywords[]": ["one, two"]},
        {"chunking_strategy": "auto"},
        {"chunking_strategy": "none"},
        {"chunking_strategy": json.dumps({"type": "server_vad", "threshold": 0.4})},
        {"chunking_strategy[type]": "server_vad", "chunking_strategy[prefix_padding_ms]": "300"},
        {"response_format": "verbose_json", "timestamp_granularities": "word"},
        {"known_speaker_references[]": "data:," + "A" * 1_500_000},
        {"diarize": "false", "min_speakers": "2", "max_speakers": "null"},
    ],
    ids=lambda fields: ",".join(fields),
)
def test_what_real_clients_send_is_accepted(server, clip, fields):
    answer = server.post(clip, headers={"Authorization": "Bearer dummy"}, **fields).json()
    assert errors(SENTENCES[0], answer["text"]) == 0
    if "timestamp_granularities" in fields:
        assert answer["words"] and answer["segments"]


def test_a_chunked_upload_with_no_part_type(server, clip):
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="blob"\r\n\r\n'
    answer = server.http.post(
        "/v1/audio/transcriptions",
        content=iter([head, clip, b"\r\n--x--\r\n"]),
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert errors(SENTENCES[0], answer.json()["text"]) == 0


@pytest.mark.parametrize(
    "fields",
    [{"timestamp_granularities[]": "word"}, {"language": "en", "languages[]": "de"},
     {"chunking_strategy[threshold]": "2"}, {"audio_track": "1"}],
)  # fmt: skip
def test_an_option_that_cannot_be_honoured_is_a_400_that_names_it(server, clip, fields):
    refusal = server.post(clip, **fields)
    assert refusal.status_code == 400 and refusal.json()["error"]["param"] in "".join(fields)


def test_a_preset_supplies_its_defaults_and_replacements(server, clip):
    answer = server.timed(clip, model="garden-centre")
    assert answer.text.endswith("has many SunBloom™ <b>.") and "never" not in answer.text


def test_the_schema_describes_the_real_form(stand_in):
    schema = stand_in.http.get("/openapi.json").json()
    body = schema["paths"]["/v1/audio/transcriptions"]["post"]["requestBody"]
    fields = body["content"]["multipart/form-data"]["schema"]["properties"]
    assert {"file", "keywords[]", "chunking_strategy[threshold]"} <= fields.keys()
    assert "$ref" not in json.dumps(fields) and stand_in.http.get("/docs").status_code == 200


def test_streamed_deltas_add_up_and_one_done_ends_them(server, long):
    *deltas, done = server.transcribe(long, stream=True, include=["logprobs"])
    assert {event.type for event in deltas} == {"transcript.text.delta"} and len(deltas) >= 2
    assert done.type == "transcript.text.done" and done.usage.output_tokens >= len(done.logprobs)
    assert "".join(event.delta for event in deltas) == done.text == server.transcribe(long).text


def test_a_bad_file_is_a_400_even_when_streamed(stand_in):
    with pytest.raises(openai.BadRequestError):
        stand_in.transcribe(b"not audio" * 99, stream=True)


def test_voice_references_are_said_to_be_unused(server, clip):
    fields = {"known_speaker_references[]": "data:,AAAA"}
    assert "known_speaker_references" in str(server.post(clip, **fields).json()["warnings"])
