from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from asr_server.models.whisper.beam_search import MOST_SEARCHES
from tests.support.media import wav
from tests.support.speech import SENTENCES, chords, errors, say, talk


def ask(server, speech, model="whisper-1", quality=None, **fields):
    return server.client.audio.transcriptions.create(
        file=("a.wav", wav(speech)),
        model=model,
        language="en",
        extra_body={"quality": quality} if quality else {},
        **fields,
    )


def rows_used(server, **asked):
    """The audio's rows that the decoder was given."""
    *_, done = ask(server, say(SENTENCES[0]), stream=True, **asked)
    assert errors(SENTENCES[0], done.text) == 0
    return done.usage.input_token_details.audio_tokens


def test_a_request_beats_a_preset_which_beats_the_setting(server):
    balanced = rows_used(server)
    assert balanced == rows_used(server, model="careful", quality="balanced") < 400
    assert rows_used(server, quality="fast") == balanced // 2 + 1
    assert rows_used(server, model="careful") == rows_used(server, quality="accurate") == 1500
    shown = [server.client.models.retrieve(name).quality for name in ("whisper-1", "careful")]
    assert shown == ["balanced", "accurate"]


def test_an_unknown_quality_is_refused_with_the_choices(server):
    with pytest.raises(openai.BadRequestError, match="balanced") as refusal:
        ask(server, say("Hello."), quality="best")
    assert refusal.value.param == "quality"


@pytest.mark.parametrize("quality", ["fast", "accurate"])
def test_a_long_recording_has_the_same_words_at_the_same_times(server, quality):
    speech = talk(SENTENCES[:12])
    timed = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
    usual, found = ask(server, speech, **timed), ask(server, speech, quality=quality, **timed)
    assert errors(SENTENCES[:12], found.text) <= 4
    shifts = [
        min(abs(word.end - other.end) for other in usual.words if other.word == word.word)
        for word in found.words
        if word.word in {other.word for other in usual.words}
    ]
    assert len(shifts) > 0.8 * len(usual.words) and sorted(shifts)[len(shifts) * 9 // 10] < 0.15


@pytest.mark.parametrize("quality", ["fast", "accurate"])
def test_music_gives_no_text(server, quality):
    assert ask(server, chords(20), quality=quality).text == ""


def test_callers_at_all_qualities_each_get_their_own_words(server):
    qualities = ["accurate"] * (MOST_SEARCHES["cpu"] + 1) + ["fast", "balanced"]
    clips = [say(sentence) for sentence in SENTENCES[: len(qualities)]]
    with ThreadPoolExecutor(len(clips)) as callers:
        answers = callers.map(lambda clip, q: ask(server, clip, quality=q), clips, qualities)
    assert all(errors(s, a.text) <= 2 for s, a in zip(SENTENCES, answers, strict=False))
