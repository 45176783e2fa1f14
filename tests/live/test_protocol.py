import json
import time

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from asr_server.server.openai.realtime.session import LOGPROBS, Session
from tests.support.digits import needs_espeak, unseen
from tests.support.live import UNBOUNDED, append, connected, deltas, manual_turn, pcm, until_text
from tests.support.media import encode, read
from tests.support.server import wait_for
from tests.support.speech import (
    AMBIGUOUS_NAME,
    SENTENCES,
    errors,
    join,
    pink_noise,
    say,
    silence,
    talk,
)


def plain_socket(server, **options):
    return connect(server.url.replace("http", "ws") + "/v1/realtime", **UNBOUNDED, **options)


def test_server_vad_finds_each_turn_and_tells_it_in_order(server):
    first, second = say(SENTENCES[0]), say(SENTENCES[1])
    with connected(server) as connection:
        append(connection, pcm(join(silence(2), first, silence(1.5), second, silence(1))))
        events = until_text(connection) + until_text(connection)
    turns = {}
    for event in events:
        turns.setdefault(getattr(event, "item_id", None) or event.item.id, []).append(event)
    assert len(turns) == 2
    for turn, sentence in zip(turns.values(), SENTENCES, strict=False):
        kinds = [event.type.rpartition(".")[2] for event in turn if "delta" not in event.type]
        assert kinds == ["speech_started", "speech_stopped", "committed", "added", "completed"]
        assert deltas(turn) == turn[-1].transcript and errors(sentence, turn[-1].transcript) == 0
    started, stopped, *_ = (event for event in events if "speech_" in event.type)
    assert started.audio_start_ms == pytest.approx(2000 - 300, abs=150)
    assert stopped.audio_end_ms == pytest.approx(2000 + len(first) / 16 + 500, abs=250)
    assert [e.previous_item_id for e in events if "committed" in e.type] == [
        None,
        next(iter(turns)),
    ]


def test_deltas_come_while_a_turn_longer_than_the_window_is_spoken(server):
    speech = pcm(talk(SENTENCES[:12], pause=0.1))
    assert len(speech) / 48_000 > 35
    with connected(server, turn_detection={"type": "server_vad", "silence_duration_ms": 900}) as c:
        c.session.update(session={"type": "transcription", "include": [LOGPROBS]})
        for at in range(0, len(speech), 48_000):
            append(c, speech[at : at + 48_000])
            time.sleep(0.05)
            wait_for(lambda: not server.metric("asr_queue_depth"))
        append(c, pcm(silence(1.5)))
        events = until_text(c)
    stopped = [event.type for event in events].index("input_audio_buffer.speech_stopped")
    assert sum("delta" in event.type for event in events[:stopped]) > 6
    assert deltas(events) == events[-1].transcript
    assert errors(SENTENCES[:12], events[-1].transcript) <= 4
    sent = [event for event in events if "delta" in event.type]
    for event in sent:
        assert "".join(entry.token for entry in event.logprobs).strip() == event.delta.strip()
    assert [entry for event in sent for entry in event.logprobs] == events[-1].logprobs


def test_gpt_live_transcribe_waits_for_a_commit(server):
    with connected(server, transcription={"model": "gpt-live-transcribe"}) as connection:
        events = manual_turn(connection, talk(SENTENCES[:2], pause=1.5))
    assert not any("speech_" in event.type for event in events)
    assert errors(SENTENCES[:2], events[-1].transcript) == 0
    assert not any(event.logprobs for event in events if "delta" in event.type)


def test_only_a_switch_to_that_model_turns_detection_off():
    def updated(session, model, **given):
        return session.updated({"audio": {"input": {"transcription": {"model": model}, **given}}})

    asked = updated(Session(), "gpt-live-transcribe", turn_detection={"type": "server_vad"})
    assert asked.rules and updated(asked, "gpt-live-transcribe").rules
    assert updated(Session(), "gpt-realtime-whisper").rules  # Pipecat's default


@pytest.mark.parametrize(("kind", "law"), [("audio/pcmu", "mulaw"), ("audio/pcma", "alaw")])
def test_g711(server, kind, law):
    with connected(server, format={"type": kind}, turn_detection=None) as connection:
        append(
            connection, encode(say(SENTENCES[1]), format=law, codec=f"pcm_{law}", rate=8000), 160
        )
        connection.input_audio_buffer.commit()
        assert errors(SENTENCES[1], until_text(connection)[-1].transcript) == 0


def test_manual_commits_clearing_and_a_connections_own_prompt(server):
    hint = {"model": "gpt-4o-transcribe", "language": "en", "prompt": "Jon is here. Hello, Jon."}
    with connected(server, turn_detection=None, transcription=hint) as connection:
        append(connection, pcm(say("Bananas are yellow.")))
        connection.input_audio_buffer.clear()
        assert connection.recv().type == "input_audio_buffer.cleared"
        connection.input_audio_buffer.commit()
        assert connection.recv().error.code == "input_audio_buffer_commit_empty"
        events = manual_turn(connection, say(AMBIGUOUS_NAME))
        assert events[0].type == "input_audio_buffer.committed"
        assert errors("I spoke to Jon this morning", events[-1].transcript) == 0
        assert manual_turn(connection, pink_noise(3, 0.05))[-1].transcript == ""


def test_an_update_keeps_what_it_omits_and_a_bad_one_changes_nothing(server):
    def update(connection, **given):
        connection.send({"type": "session.update", "session": {"audio": {"input": given}}})
        return json.loads(connection.recv_bytes())

    with connected(server, transcription={"language": "de", "prompt": "Hallo"}) as connection:
        assert update(connection, transcription={"language": "xx"})["type"] == "error"
        changed = update(connection, transcription={"prompt": None}, noise_reduction={"type": "x"})
    shown = changed["session"]["audio"]["input"]
    assert shown["transcription"] == {"model": "openai/whisper-tiny", "language": "de"}
    assert shown["turn_detection"]["silence_duration_ms"] == 500


BAD_FRAMES = [
    b"\x00\x01",
    "not JSON",
    "[" * 100_000,
    "[" + "0," * 10**6 + "0]",
    {"type": "response.create"},
    {"type": "input_audio_buffer.append"},
    {"type": "input_audio_buffer.append", "audio": "é!"},
    {"type": "input_audio_buffer.append", "audio": "AAAA" * (5 * 2**20 + 1)},
    {"type": "session.update", "session": 3},
    {"type": "session.update", "session": {"audio": {"input": {"format": {"rate": 1}}}}},
    {"type": "session.update", "session": {"audio": {"input": {"transcription": {"model": "x"}}}}},
    {"type": "transcription_session.update", "session": {}},
]


def test_a_bad_frame_gets_an_error_and_the_connection_lives(server):
    with plain_socket(server) as socket:
        socket.recv()
        for frame in BAD_FRAMES:
            is_event = isinstance(frame, dict)
            socket.send(json.dumps(frame | {"event_id": "mine"}) if is_event else frame)
            error = json.loads(socket.recv())["error"]
            assert error["message"] and error["event_id"] == ("mine" if is_event else None)
        socket.send(json.dumps({"type": "input_audio_buffer.clear"}))
        assert "cleared" in socket.recv()
    assert "Traceback" not in server.log


def test_the_beta_dialect_gets_a_clear_error(server):
    with plain_socket(server, additional_headers={"OpenAI-Beta": "realtime=v1"}) as socket:
        assert "beta dialect" in json.loads(socket.recv())["error"]["message"]
        with pytest.raises(ConnectionClosed):
            socket.recv()


@needs_espeak
def test_a_model_with_embeddings_in_its_prompt(digits_server):
    right = 0
    with connected(digits_server, turn_detection=None) as connection:
        for text, clip in unseen(10):
            [window] = read(clip)[1]
            right += manual_turn(connection, window.samples)[-1].transcript == text
    assert right >= 8


def test_an_update_discards_the_language_of_earlier_turns(server):
    with connected(server, turn_detection=None, transcription={"language": "de"}) as connection:
        first = manual_turn(connection, talk(SENTENCES[:2]))[-1]
        changes = {"audio": {"input": {"transcription": {"language": None}}}}
        connection.send({"type": "session.update", "session": changes})
        second = manual_turn(connection, say("Thank you very much."))[-1]
    assert (first.languages[0].code, second.languages[0].code) == ("de", "en")
