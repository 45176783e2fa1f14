import time
from itertools import pairwise

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.media import encode
from tests.support.server import started_stand_in
from tests.support.speech import SENTENCES, conversation, errors, join, say, silence, talk


def best(message):
    return message["channel"]["alternatives"][0]


def finals(messages, channel=0):
    return [m for m in messages if m.get("is_final") and m["channel_index"][0] == channel]


def text_of(messages, channel=0):
    return " ".join(best(m)["transcript"] for m in finals(messages, channel)).strip()


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_the_sdk_streams_a_telephone_call(server, sdk, law):
    first = say(SENTENCES[0])
    speech = join(silence(1), first, silence(4), say(SENTENCES[1]))
    asked = {"encoding": law, "sample_rate": 8000, "vad_events": "true", "utterance_end_ms": 1000}
    with sdk(server).listen.v1.connect(model="nova-3", language="en-US", **asked) as socket:
        socket.send_keep_alive()
        socket.send_media(encode(speech, format=law, codec=f"pcm_{law}", rate=8000))
        socket.send_close_stream()
        messages = list(socket)
    for message in messages:  # the SDK itself lets missing fields pass
        type(message).model_validate(message.dict())
    told = [message for message in messages if message.type != "SpeechStarted"]
    assert [m.type for m in told] == ["Results", "UtteranceEnd", "Results", "Metadata"]
    assert messages[0].timestamp == pytest.approx(1, abs=0.2)
    assert told[-1].duration == pytest.approx(len(speech) / 16_000, abs=0.05)
    for result, sentence in zip(told[::2], SENTENCES, strict=False):
        [heard] = result.channel.alternatives
        assert result.is_final and result.speech_final and errors(sentence, heard.transcript) <= 1
        assert " ".join(word.punctuated_word for word in heard.words) == heard.transcript
        assert all(word.word.isalpha() and word.word.islower() for word in heard.words)
        assert result.start <= heard.words[0].start and 0.5 < heard.confidence <= 1
    words = told[0].channel.alternatives[0].words
    assert words[0].start == pytest.approx(1, abs=0.25) and told[1].last_word_end == words[-1].end
    assert words[-1].end == pytest.approx(1 + len(first) / 16_000, abs=0.35)


def test_interim_results_come_while_a_turn_is_spoken_and_the_final_replaces_them(stand_in, stream):
    speech = say(SENTENCES[0])
    with stream(stand_in, "interim_results=true") as live:
        live.speak(speech[:16_000])
        first = live.next()
        live.speak(speech[16_000:32_000])
        second = live.next()
        live.speak(join(speech[32_000:], silence(4)))
        [last] = finals(live.until("speech_final"))
    assert not first["is_final"] and not second["is_final"] and best(first)["words"]
    assert first["start"] == last["start"] and first["duration"] < last["duration"]


def test_every_finalize_is_answered_after_the_text_before_it(stand_in, stream):
    with stream(stand_in) as live:
        live.tell("Finalize")
        assert text_of(live.until("from_finalize")) == ""
        live.speak(say(SENTENCES[0])[:24_000])
        live.tell("Finalize")
        live.tell("Finalize")
        answers = live.until("from_finalize") + live.until("from_finalize")
        live.speak(say(SENTENCES[0])[24_000:])
        answers += finals(live.rest())
    assert [bool(best(each)["words"]) for each in answers] == [True, False, True]
    assert [each["from_finalize"] for each in answers] == [True, True, False]
    assert all(a["start"] + a["duration"] <= b["start"] + 0.002 for a, b in pairwise(answers))


@pytest.mark.parametrize(("endpointing", "ends"), [("25", 2), ("5000", 1), ("false", 0)])
def test_endpointing_is_the_least_silence(stand_in, stream, endpointing, ends):
    with stream(stand_in, f"endpointing={endpointing}") as live:
        live.speak(talk(SENTENCES[:2], pause=3.5))
        messages = finals(live.rest())
    assert sum(message["speech_final"] for message in messages) == ends and messages


def test_each_side_of_a_call_has_its_own_text(server, stream):
    left, right = join(say(SENTENCES[0]), silence(2)), join(silence(1), say(SENTENCES[1], "John"))
    sides = [np.pad(side, (0, 100_000 - len(side))) for side in (left, right)]
    with stream(server, "channels=2&multichannel=true&language=en") as live:
        live.speak(*sides)
        messages = live.rest()
    assert [errors(SENTENCES[n], text_of(messages, n)) for n in (0, 1)] == [0, 0]
    assert messages[-1]["channels"] == messages[0]["channel_index"][1] == 2


def test_channels_are_mixed_unless_asked_apart(stand_in, stream):
    with stream(stand_in, "channels=3") as live:
        live.speak(*[0 * say(SENTENCES[0])] * 2, say(SENTENCES[0]))
        [message] = finals(live.rest())
    assert message["channel_index"] == [0, 1] and best(message)["words"]


def test_floats_that_are_not_finite_spoil_nothing(stand_in, stream):
    speech = say(SENTENCES[0]).astype("<f4")
    speech[[100, 9000]] = np.nan, np.inf
    with stream(stand_in, raw="encoding=linear32&sample_rate=16000") as live:
        live.socket.send(speech.tobytes())
        assert len(text_of(live.rest()).split()) > 8


@pytest.mark.slow
def test_a_speaker_keeps_their_number(stand_in, stream):
    voices = ["Linda", "John", "Linda", "John", "John", "Linda"]
    with stream(stand_in, "diarize=true") as live:
        live.speak(conversation(zip(voices, SENTENCES, strict=False), pause=3.5))
        messages = finals(live.rest())
    heard = [{word["speaker"] for word in best(message)["words"]} for message in messages]
    assert heard == [{0}, {1}, {0}, {1}, {1}, {0}]


def test_a_bad_message_gets_an_error_and_a_bad_change_changes_nothing(stand_in, stream):
    with stream(stand_in, "summarize=v2") as live:
        for text in ("[", "[]", '{"type": "Rewind"}', "x" * 300_000):
            live.socket.send(text)
            assert live.next()["type"] == "Error"
        for change in ({"features": {"redact": True}}, {"keyterms": 5}, {"features": 5}):
            live.tell("Configure", **change)
            assert live.next()["type"] == "ConfigureFailure"
        live.tell("Configure", keyterms=["Livebox"], features={"numerals": True})
        assert live.next()["type"] == "ConfigureSuccess"
        live.speak(say(SENTENCES[0]))
        [message] = finals(live.rest())
    assert "summarize" in message["metadata"]["warnings"][0]["message"] and best(message)["words"]


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("redact=pci", 400, "hide"),
        ("profanity_filter=true", 400, "hide"),
        ("callback=http://localhost/", 400, "webhook"),
        ("encoding=opus", 400, "linear16"),
        ("sample_rate=", 400, "sample_rate"),
        ("sample_rate=99999999", 413, "max_sample_rate"),
        ("channels=999", 413, "max_channels"),
        ("endpointing=soon", 400, "endpointing"),
        ("language=tlh%C3%A9%0D%0A", 400, "language"),
        ("model=nobody", 404, "not served"),
    ],
)
def test_a_handshake_is_refused_with_its_cause(stand_in, stream, query, status, cause):
    with pytest.raises(InvalidStatus) as refusal, stream(stand_in, query):
        pass
    answer = refusal.value.response
    assert answer.status_code == status and cause in answer.headers["dg-error"]


@pytest.mark.parametrize("path", ["/v2/listen", "/health"])
def test_an_unknown_socket_is_not_found(stand_in, path):
    with pytest.raises(InvalidStatus, match="404"):
        connect(stand_in.url.replace("http", "ws") + path)


def test_keys_limits_and_metrics_are_those_of_the_other_routes(stream, sdk):
    limits = {"ASR_MAX_LIVE_CONNECTIONS": "2", "ASR_LIVE_IDLE_SECONDS": "2"}
    token = {"additional_headers": {"Authorization": "Token secret"}}
    with started_stand_in(variables=limits | {"ASR_API_KEYS": "agent: secret"}) as server:
        server.wait_until_ready("secret")
        for status, query, options in (
            (401, "", {}),
            (403, "", token | {"origin": "https://elsewhere.example"}),
            (429, "channels=3&multichannel=true", token),
        ):
            with pytest.raises(InvalidStatus, match=str(status)), stream(server, query, **options):
                pass
        with pytest.raises(Exception, match="invalid_api_key"):
            sdk(server, "wrong").listen.v1.media.transcribe_file(request=b"audio")
        with stream(server, subprotocols=["token", "secret"]) as live:
            for _ in range(8):
                live.tell("KeepAlive")
                time.sleep(0.5)
            live.speak(join(say(SENTENCES[0]), silence(4)))
            assert live.socket.subprotocol == "token" and text_of(live.until("speech_final"))
            assert "live_idle_seconds" in live.next()["description"]
        assert server.metric("asr_live_turns_total", outcome="completed") == 1
        assert server.metric("asr_key_audio_seconds_total", key_name="agent") > 2


def test_a_turn_outlasts_a_pause_after_a_conjunction_but_not_after_its_end(server, stream):
    asked = join(say("Send it to my office, and"), silence(0.9), say("leave a note at the door."))
    with stream(server, "language=en") as live:
        live.speak(asked)
        for _ in range(9):  # slower than it is spoken, so that a busy machine judges it in time
            live.speak(silence(0.2)), time.sleep(1)
        live.speak(join(say(SENTENCES[0]), silence(3)))
        first, second = (text_of([m]) for m in finals(live.rest()) if m["speech_final"])
    assert "office" in first and "door" in first and "garden" in second


def test_pauses_are_judged_in_audio_that_comes_faster_than_it_is_spoken(stand_in, stream):
    """No pause is long enough for the timer. On a busy machine, some judgements may come late."""
    with stream(stand_in) as live:
        live.speak(talk(SENTENCES[:4], pause=2.4))
        assert sum(message["speech_final"] for message in finals(live.rest())) > 2


def test_a_turn_ends_when_a_muted_client_sends_nothing_more(stand_in, stream):
    with stream(stand_in) as live:
        live.speak(say(SENTENCES[0]))
        live.tell("KeepAlive")
        assert text_of(live.until("speech_final"))
