"""However a recording was saved, it gives the words that a clean WAV gives."""

import numpy as np
import openai
import pytest

from tests.support.media import encode, wav
from tests.support.speech import RATE, SENTENCES, errors, resample, silence, talk, words

SPOKEN = SENTENCES[:2]
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}

SAVED_AS = {
    "phone m4a": lambda s: encode(s, format="ipod", codec="aac", rate=44_100),
    "browser webm": lambda s: encode(s, format="webm", codec="libopus", rate=48_000, piped=True),
    "fragmented mp4": lambda s: encode(
        s, format="mp4", codec="aac", options=FRAGMENTED, piped=True
    ),
    "streamed wav": lambda s: encode(s, format="wav", codec="pcm_s16le", piped=True),
    "mu-law": lambda s: encode(s, format="wav", codec="pcm_mulaw", rate=8000),
    "a-law": lambda s: encode(s, format="wav", codec="pcm_alaw", rate=8000),
    "g.722": lambda s: encode(s, format="wav", codec="g722"),
    "wma": lambda s: encode(s, format="asf", codec="wmav2", rate=44_100),
    "caf": lambda s: encode(s, format="caf", codec="pcm_s24be", rate=48_000),
    "mp3": lambda s: encode(s, format="mp3", codec="mp3", rate=22_050),
    "video": lambda s: encode(s, format="mp4", codec="aac", video="mpeg4"),
    "mpeg-ts": lambda s: encode(s, format="mpegts", codec="mp2", rate=48_000, video="mpeg2video"),
    "5.1": lambda s: encode(
        [0 * s, 0 * s, s, 0 * s, 0 * s, 0 * s], format="flac", codec="flac", layout="5.1"
    ),
    "one silent channel": lambda s: wav([0 * s, s]),
    "opposite phase": lambda s: wav([s, -s]),
    "very quiet": lambda s: wav(s / 300),
    "dc offset": lambda s: wav(s / 4 + 0.5),
    "floats at integer scale": lambda s: wav(s * 32_768, subtype="FLOAT"),
    "over 25 MB": lambda s: wav([resample(s, RATE, 192_000)] * 3, 192_000, "DOUBLE"),
}


@pytest.fixture(scope="module")
def clean(server):
    text = server.transcribe(wav(talk(SPOKEN))).text
    assert errors(SPOKEN, text) == 0
    return words(text)


@pytest.mark.parametrize("kind", SAVED_AS)
def test_same_words_as_a_clean_wav(server, clean, kind):
    answer = server.transcribe(SAVED_AS[kind](talk(SPOKEN)))
    assert words(answer.text) == clean
    assert not getattr(answer, "warnings", None)


@pytest.mark.parametrize("name", ["a.mp3", "blob", "录音 żółć.wav", "../../x.m3u8"])
def test_the_name_does_not_matter(server, clean, name):
    data = SAVED_AS["browser webm"](talk(SPOKEN))
    assert words(server.transcribe((name, data, "audio/wav")).text) == clean


def test_one_talker_on_each_channel_keeps_both(server, clean):
    first, second = talk(SPOKEN[:1]), talk(SPOKEN[1:])
    sides = [np.hstack([first, 0 * second]), np.hstack([0 * first, second])]
    assert words(server.transcribe(wav(sides)).text) == clean


@pytest.mark.parametrize("seconds", [0, 0.001, 0.01, 30.01])
def test_an_empty_or_tiny_recording_is_empty_text(server, seconds):
    assert server.transcribe(wav(silence(seconds))).text == ""


def test_undecodable_bytes_get_a_400_that_names_the_cause(server):
    with pytest.raises(openai.BadRequestError, match="not audio or video"):
        server.transcribe(("talk.mp3", b"Dear diary, " * 100))


def test_a_cut_off_file_gives_what_is_there_with_a_warning(server):
    data = wav(talk(SPOKEN))[: 44 + 2 * len(talk(SPOKEN[:1]))]
    answer = server.transcribe(data)
    assert errors(SPOKEN[0], answer.text) == 0 and "cut off" in answer.warnings[0]
    assert "cut off" in server.post(data, response_format="text").headers["x-asr-warnings"]
