import pytest

from tests.support.digits import needs_espeak
from tests.support.media import wav
from tests.support.speech import (
    AMBIGUOUS_NAME,
    SENTENCES,
    chords,
    errors,
    join,
    pink_noise,
    say,
    say_in,
    silence,
    talk,
    words,
)

HEARD = "asr_audio_seconds_total"
GERMAN = (
    "Guten Morgen, meine Damen und Herren. Heute sprechen wir über die Geschichte der Stadt. "
    "Ich habe eine Frage, und ich möchte nicht zu lange warten. Das Wetter ist heute sehr schön."
)


@pytest.fixture(scope="module")
def german():
    return say_in("de", GERMAN)


@needs_espeak
@pytest.mark.parametrize("prompt", ["", "This is an English prompt."])
def test_german_stays_german_unless_translation_is_asked_for(server, german, prompt):
    answer = server.transcribe(wav(german), prompt=prompt)
    assert answer.languages[0].code == "de" and "und" in words(answer.text)


@needs_espeak
def test_translation_gives_english(server, german):
    answer = server.client.audio.translations.create(
        file=wav(german), model="whisper-1", response_format="verbose_json"
    )
    assert (answer.language, answer.task) == ("english", "translate")
    assert {"the", "and"} & set(words(answer.text)) and "und" not in words(answer.text)


@needs_espeak
def test_the_opening_does_not_decide_the_language(server, german):
    audio = join(silence(40), say("Hello and welcome."), silence(10), german, german)
    assert server.transcribe(wav(audio), response_format="verbose_json").language == "german"


@needs_espeak
def test_a_foreign_first_scene_is_outvoted(server, german):
    data, before = wav(join(*[german] * 5, talk(SENTENCES * 2))), server.metric(HEARD)
    answer = server.transcribe(data, response_format="verbose_json")
    assert errors(SENTENCES * 2, " ".join(s.text for s in answer.segments[-32:])) <= 10
    assert server.metric(HEARD) - before == pytest.approx(2 * answer.duration, abs=1)


@needs_espeak
def test_with_several_candidates_each_window_chooses_among_them(server, german):
    data = wav(join(talk(SENTENCES[:2]), silence(10), german))
    segments = server.transcribe(
        data, languages=["de", "en"], response_format="verbose_json"
    ).segments
    assert (segments[0].language, segments[-1].language) == ("en", "de")
    limited = server.transcribe(data, languages=["fr", "en"])
    assert {language.code for language in limited.languages} <= {"fr", "en"}


def test_a_keyword_reaches_the_last_window(server):
    data = wav(talk([*SENTENCES, AMBIGUOUS_NAME]))
    assert "Jon" not in server.transcribe(data).text
    assert "Jon" in server.transcribe(data, keywords=["Jon"]).text


@pytest.mark.parametrize("chunking", ["auto", "none"])
@pytest.mark.parametrize("sound", [silence(5), pink_noise(10, 0.05), chords(10)], ids=range(3))
def test_keywords_are_never_echoed_over_noise(server, sound, chunking):
    hints = {"keywords[]": ["Zorblax", "Quixotry"], "prompt": "Zorblax is here."}
    answer = server.post(wav(sound), chunking_strategy=chunking, **hints).json()
    assert not {"zorblax", "quixotry"} & set(words(answer["text"]))
    assert not answer["text"] or (chunking == "none" and answer["warnings"])


def test_too_long_a_prompt_is_trimmed_with_a_warning(server):
    hints = {"prompt": "龘" * 1000, "keywords": ["龘" * 1000, "garden"]}
    answer = server.transcribe(wav(say(SENTENCES[0])), language="en", **hints)
    assert errors(SENTENCES[0], answer.text) <= 1
    assert "1 of 2 keywords" in answer.warnings[0] and "trimmed" in answer.warnings[1]


def test_a_prompt_that_holds_the_speech_does_not_swallow_it(server):
    answer = server.transcribe(wav(talk(SENTENCES[:2])), prompt=" ".join(SENTENCES[:2]))
    assert errors(SENTENCES[:2], answer.text) == 0
