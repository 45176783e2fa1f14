"""Nothing invented, nothing dropped, and nobody else's words."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.media import wav
from tests.support.speech import (
    RATE,
    SENTENCES,
    chords,
    errors,
    join,
    pink_noise,
    say,
    silence,
    talk,
    words,
)  # fmt: skip


def held_vowel(seconds):
    time = np.arange(seconds * RATE) / RATE
    formants = lambda f: sum(1 / (1 + ((f - peak) / 90) ** 2) for peak in (700, 1200, 2600))  # noqa: E731
    return 0.1 * sum(formants(f) * np.sin(2 * np.pi * f * time) for f in range(120, 4000, 120))


@pytest.mark.parametrize("language", ["", "en"])
@pytest.mark.parametrize(
    "sound",
    [silence(30), pink_noise(20, 0.0005), pink_noise(20, 0.2), chords(20), held_vowel(12)],
    ids=["silence", "faint noise", "loud noise", "music", "held vowel"],
)
def test_no_speech_gives_no_text(server, sound, language):
    assert server.transcribe(wav(sound), language=language).text == ""


@pytest.mark.parametrize("phrase", ["Thank you.", "Yes."])
def test_a_lone_phrase_between_pauses_survives(server, phrase):
    audio = join(silence(6), say(phrase), silence(6))
    assert words(server.transcribe(wav(audio), language="en").text) == words(phrase)


def test_speech_after_music_is_complete(server):
    assert (
        errors(SENTENCES[:2], server.transcribe(wav(join(chords(60), talk(SENTENCES[:2])))).text)
        == 0
    )


def test_speech_over_music_is_kept(server):
    speech = talk(SENTENCES[:2])
    assert (
        errors(SENTENCES[:2], server.transcribe(wav(speech + 0.2 * chords(12)[: len(speech)])).text)
        <= 1
    )


def test_a_soft_voice_after_a_loud_one_is_kept(server):
    audio = join(talk(SENTENCES[:1]), talk(SENTENCES[1:2]) / 56, talk(SENTENCES[2:3]))  # -35 dB
    assert errors(SENTENCES[:3], server.transcribe(wav(audio)).text) <= 1


@pytest.mark.parametrize(("shift", "pause"), [(0, 0), (1.3, 0), (2.1, 0.4)])
def test_no_word_is_lost_or_doubled_in_a_long_recording(server, shift, pause):
    text = server.transcribe(wav(join(silence(shift), talk(SENTENCES, pause)))).text
    assert len(words(text)) == len(words(" ".join(SENTENCES)))
    assert errors(SENTENCES, text) <= 3


def test_real_repetition_is_kept(server):
    text = server.transcribe(wav(talk(["Come here."] * 4 + SENTENCES[:1])), language="en").text
    assert words(text).count("here") == 4


def test_one_word_forty_times_ends_near_forty(server):
    text = server.transcribe(wav(talk(["Hello."] * 40, pause=0.3)), language="en").text
    assert 30 <= words(text).count("hello") <= 50


def test_requests_at_once_get_the_text_that_they_get_alone(server):
    clips = [wav(talk(SENTENCES[n : n + 1 + n % 4])) for n in range(16)]
    alone = [server.transcribe(clip).text for clip in clips]
    with ThreadPoolExecutor(48) as pool:
        together = [answer.text for answer in pool.map(server.transcribe, clips * 3)]
    assert len(set(alone)) == 16
    assert list(map(words, together)) == list(map(words, alone)) * 3


def test_a_sentence_said_three_times_is_in_every_format_three_times(server):
    spoken = [SENTENCES[5]] * 3 + [SENTENCES[6]]
    data = wav(talk(spoken, pause=1.5))
    text = server.transcribe(data).text
    assert errors(spoken, text) <= 3
    assert server.timed(data).text == list(server.transcribe(data, stream=True))[-1].text == text
