"""Requests that were written for other servers."""

import httpx
import pytest

from tests.support.live import connected
from tests.support.media import wav
from tests.support.speech import AMBIGUOUS_NAME, SENTENCES, say, words


@pytest.fixture(scope="module")
def clip():
    return wav(say(SENTENCES[0]))


def test_initial_prompt_is_the_prompt(server):
    clip = wav(say(AMBIGUOUS_NAME))
    answer = server.post(clip, initial_prompt="Jon is here. Hello, Jon.").json()
    assert "Jon" in answer["text"] and "warnings" not in answer


@pytest.mark.parametrize("format", ["json", "verbose_json", "diarized_json"])
def test_word_timestamps_adds_words(server, clip, format):
    answer = server.post(clip, word_timestamps="True", response_format=format).json()
    assert [word["word"].lower() for word in answer["words"]] == words(SENTENCES[0])


@pytest.mark.parametrize("stream", ["true", "false"])
def test_a_field_that_is_not_applied_gets_a_warning_that_names_ours(server, clip, stream):
    answer = server.post(clip, task="translate", output="srt", diarize="false", stream=stream).text
    assert "/v1/audio/translations" in answer and "Use response_format" in answer
    assert "garden" in answer and "diarize" not in answer


@pytest.mark.parametrize("name", ["redact", "redact[]", "redact_pii", "profanityFilter"])
def test_a_field_that_asks_to_hide_text_is_refused(stand_in, clip, name):
    refusal = stand_in.post(clip, **{name: "true"})
    assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, name)
    assert stand_in.post(clip, **{name: "false"}).status_code == 200


def test_a_live_session_refuses_it_too(stand_in):
    with connected(stand_in) as connection:
        session = {"audio": {"input": {"transcription": {"redact": ["pci"]}}}}
        connection.send({"type": "session.update", "session": session})
        assert connection.recv().error.param == "redact"


def test_so_is_one_in_the_query_or_inside_json(stand_in, clip):
    url = f"{stand_in.url}/v1/audio/transcriptions?redact=pci"
    assert httpx.post(url, files={"file": clip}).status_code == 400
    assert stand_in.post(clip, config='{"pii": {"on": true}}').status_code == 400
    assert stand_in.post(clip, prompt='{"redact": true}').status_code == 200


def test_a_field_counts_only_where_it_asks_for_a_change(server, clip):
    neutral = {"allow_profanity": "true", "use_itn": "true", "word_timestamps": "None"}
    assert server.post(clip, **neutral).json().keys() == server.post(clip).json().keys()
    assert "Use itn" in server.post(clip, use_itn="false").json()["warnings"][0]
