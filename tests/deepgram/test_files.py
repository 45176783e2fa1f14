import hashlib

import numpy as np
import pytest
from starlette.datastructures import QueryParams

from asr_server.pool.names import Names
from asr_server.server.deepgram import bodies
from asr_server.server.deepgram.query import Query
from asr_server.settings import Settings
from asr_server.transcript import Segment
from tests.support.media import encode, wav
from tests.support.speech import SENTENCES, conversation, errors, join, say, silence, talk


def post(server, data, query="", **options):
    return server.http.post(f"/v1/listen?{query}", content=data, **options)


def texts(answer):
    return [each["alternatives"][0]["transcript"] for each in answer.json()["results"]["channels"]]


def test_the_sdk_transcribes_a_file(server, sdk):
    data = encode(talk(SENTENCES[:2], pause=1.5), format="mp3", codec="mp3")
    answer = sdk(server).listen.v1.media.transcribe_file(
        request=data,
        model="nova-3",
        smart_format=True,
        utterances=True,
        detect_language=True,
        replace="garden:orchard",
    )
    type(answer).model_validate(answer.dict())
    [channel], expected = answer.results.channels, SENTENCES[0].replace("garden", "orchard")
    [heard], [first, second] = channel.alternatives, answer.results.utterances
    assert errors(expected, first.transcript) == errors(SENTENCES[1], second.transcript) == 0
    assert heard.transcript == f"{first.transcript} {second.transcript}"
    assert [each.text for each in heard.paragraphs.paragraphs[0].sentences] == [
        first.transcript,
        second.transcript,
    ]
    assert second.start - first.end == pytest.approx(1.5, abs=0.5)
    assert answer.metadata.sha256 == hashlib.sha256(data).hexdigest()
    assert channel.detected_language == "en"


@pytest.mark.parametrize(
    ("encoding", "format"),
    [("linear16", "s16le"), ("linear32", "f32le"), ("mulaw", "mulaw"), ("linear16", "wav")],
)
def test_raw_audio_and_a_wav_that_is_called_raw(stand_in, encoding, format):
    speech, rate = say(SENTENCES[0]), 44_100 if format == "wav" else 8000
    data = encode(speech, format=format, codec=f"pcm_{format.replace('wav', 's16le')}", rate=rate)
    answer = post(stand_in, data, f"encoding={encoding}&sample_rate=8000")
    about = answer.json()["metadata"]
    assert about["duration"] == pytest.approx(len(speech) / 16_000, abs=0.01) and texts(answer)[0]
    assert about["sha256"] == hashlib.sha256(data).hexdigest() and "warnings" not in about


@pytest.mark.parametrize("spoken", [(0, 1), (1,), (0, 2)])
def test_each_channel_gets_its_own_words_and_a_silent_one_none(stand_in, spoken):
    channels = np.zeros((160_000, max(spoken) + 1), np.float32)
    for turn, channel in enumerate(spoken):
        speech = join(silence(5 * turn), say(SENTENCES[turn]))
        channels[: len(speech), channel] = speech
    found = texts(post(stand_in, wav(channels.T), "multichannel=true"))
    assert tuple(number for number, text in enumerate(found) if text) == spoken
    assert len(found) == channels.shape[1]


@pytest.mark.slow
def test_speakers_are_numbered_from_zero(stand_in):
    speech = conversation(zip(["Linda", "John"] * 2, SENTENCES, strict=False), pause=0.6)
    answer = post(stand_in, wav(speech), "diarize_model=latest&utterances=true&utt_split=5")
    assert [each["speaker"] for each in answer.json()["results"]["utterances"]] == [0, 1, 0, 1]


def test_silence_has_an_empty_transcript(stand_in):
    assert texts(post(stand_in, wav(silence(1)), "smart_format=true&utterances=true")) == [""]


@pytest.mark.parametrize(
    ("data", "query", "kind", "cause"),
    [
        (b'{"url": "http://localhost/a.wav"}', "", "application/json", "No URL"),
        (b"words", "", "audio/wav", "not audio"),
        (b"", "multichannel=true", "audio/wav", "empty"),
        (b"audio", "redact=numbers", "audio/wav", "hide"),
        (b"audio", "replace=:new", "audio/wav", "old:new"),
    ],
)
def test_a_refusal_is_in_deepgram_s_form(stand_in, data, query, kind, cause):
    answer = post(stand_in, data, query, headers={"Content-Type": kind})
    body = answer.json()
    assert answer.status_code == 400 and cause in body["err_msg"] and body["err_code"]
    assert body["request_id"] == answer.headers["dg-request-id"] == answer.headers["x-request-id"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("model=nova-2-phonecall&language=multi", {"model": "", "language": "", "itn": True}),
        ("model=granite&language=en-US", {"model": "granite", "language": "en-US"}),
        ("keyterm=a:1&keywords=b:1.5&keywords=c:-2&keywords=d", {"keywords": ("a:1", "b", "d")}),
        ("keyterm=redacted&replace=a:b:c&replace=d", {"replacements": (("a", "b:c"), ("d", ""))}),
        ("smart_format=false&numerals=false&profanity_filter=false", {"itn": False}),
        ("smart_format=false&numerals=true&filler_words=true", {"itn": True, "verbatim": True}),
        ("detect_language=true&language=en&language_hint=de", {"languages": ("de",)}),
    ],
)
def test_parameters_map_to_our_options(query, expected):
    options = Query.of(QueryParams(query)).options(Names(Settings()))
    assert {name: getattr(options, name) for name in expected} == expected


def test_a_plain_word_keeps_its_signs_and_loses_its_punctuation():
    text = '"Well," it\'s -5%, (or .5) for $1,250.40... ¿Qué? C#.'
    segments = [Segment(0, 16_000, text, "en", (), 0, 0, "stop")]
    plain = bodies.alternative(segments, Query(punctuate=False))
    assert plain["transcript"] == "well it's -5% or .5 for $1,250.40 qué c#"
    assert bodies.alternative(segments, Query())["transcript"] == text
