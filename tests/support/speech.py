"""Test speech from the Piper synthesiser, and sounds that are not speech. All at 16 kHz."""

import io
import re
import subprocess
from functools import cache

import av
import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from asr_server.transcripts.scoring import score

RATE = 16_000
VOICES = {
    "Linda": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "John": "en/en_US/john/medium/en_US-john-medium.onnx",
    "Cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}

SENTENCES = [
    "The garden behind the old house has many yellow flowers.",
    "My brother walks to the station every morning before breakfast.",
    "Please bring a warm coat because the evening will be cold.",
    "The children found a small boat near the edge of the river.",
    "A doctor from the city opened an office in our village.",
    "We should finish painting the kitchen before the winter comes.",
    "Her letter arrived on the same day as the newspaper.",
    "The teacher asked a difficult question about the history of music.",
    "Nobody knew why the window had been left open all night.",
    "The farmer sold his horses and moved across the mountains.",
    "I would like a cup of coffee and a glass of water.",
    "The library closes early during the summer holidays.",
    "Several people were waiting outside the theater in the rain.",
    "The captain told a long story about a storm in the ocean.",
    "You can see the whole valley from the top of the tower.",
    "The company will build a new bridge over the railway.",
]
# whisper-tiny writes "John", or "Jon" with a hint, each with a probability over 0.9. A closer call
# goes either way from one CPU to another.
AMBIGUOUS_NAME = "I spoke to John this morning."


@cache
def _voice(name):
    hf_hub_download("rhasspy/piper-voices", VOICES[name] + ".json")
    return PiperVoice.load(hf_hub_download("rhasspy/piper-voices", VOICES[name]))


@cache
def say(text, voice="Linda"):
    """With no noise in the synthesiser, the same text always gives the same samples."""
    chunks = list(_voice(voice).synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0)))
    return 0.5 * resample(join(*(c.audio_float_array for c in chunks)), chunks[0].sample_rate, RATE)


def talk(sentences, pause=0.5):
    return join(*(part for sentence in sentences for part in (say(sentence), silence(pause))))


def conversation(turns, pause=0.4):
    """`turns` has a voice and a text for each."""
    return join(*(part for voice, text in turns for part in (say(text, voice), silence(pause))))


def say_in(voice, text):
    """Another language, from espeak-ng. Its voices are poor: judge the language, not the words."""
    spoken = subprocess.check_output(["espeak-ng", "-v", voice, "-s", "150", "--stdout", text])
    samples, rate = soundfile.read(io.BytesIO(spoken))
    return 0.5 * resample(samples, rate, RATE)


def resample(samples, old_rate, new_rate):
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate = old_rate
    resampler = av.AudioResampler("flt", "mono", new_rate)
    return join(*(f.to_ndarray()[0] for f in resampler.resample(frame) + resampler.resample(None)))


def join(*pieces):
    return np.concatenate(pieces).astype(np.float32)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def pink_noise(seconds, level):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=round(seconds * RATE)))
    noise = np.fft.irfft(spectrum / np.sqrt(np.arange(1, len(spectrum) + 1)))
    return (level * noise / noise.std()).astype(np.float32)


def chords(seconds):
    time = np.arange(RATE) / RATE
    roots = [220, 262, 196, 294]
    bars = [
        sum(np.sin(2 * np.pi * roots[bar % 4] * step * time) for step in (1, 1.26, 1.5, 2))
        for bar in range(seconds)
    ]
    return join(*(0.1 * bar * np.exp(-2 * time) for bar in bars))


def words(text):
    return re.findall(r"[\w']+", text.lower())


def errors(expected, text):
    """Wrong, missing and added words."""
    return score(expected if isinstance(expected, str) else " ".join(expected), text, "en").errors
