import io
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d
from scipy.signal import fftconvolve

from asr_server.audio import pace
from asr_server.audio.decode import BLOCK
from asr_server.audio.recording import Recording
from asr_server.audio.window import FRAME
from asr_server.diarization import bleed
from asr_server.diarization.bleed import separated
from asr_server.options import Options
from tests.support.media import wav
from tests.support.speech import RATE, SENTENCES, say

EDGE = 10  # frames (0.3 s) that are kept around a voice, with whatever bleed they hold
IN_TURN = [(0, 0.5, 0), (1, 4.3, 1), (0, 8.5, 2), (1, 12.2, 3)]  # channel, start and sentence


def tracks(turns):
    samples = np.zeros((2, 18 * RATE), np.float32)
    for channel, start, sentence in turns:
        sound = say(SENTENCES[sentence], ["Linda", "John"][channel])
        samples[channel, round(start * RATE) :][: len(sound)] += sound
    return samples


def through_a_room(samples, decibels, delay=0.0, seed=0):
    """With echoes that are as strong as the direct sound, and die away in half a second."""
    echoes = np.random.default_rng(seed).normal(size=8000) * np.exp(-np.arange(8000) / 1150)
    response = np.r_[np.zeros(round(delay * RATE)), 1, echoes / np.linalg.norm(echoes)]
    heard = fftconvolve(samples, response)[: len(samples)]
    return heard * 10 ** (decibels / 20) * np.linalg.norm(samples) / np.linalg.norm(heard)


def speech_by_channel(samples, noise=3e-4):
    """(channels, frames): what the model is given as each channel's speech. None for a mix."""
    hiss = np.random.default_rng(0).normal(0, noise, samples.shape)
    recording = Recording(io.BytesIO(wav(samples + hiss)), Options(diarize=True), 30)
    speech = np.zeros((len(samples), samples.shape[1] // FRAME + 1), bool)
    for window in (window for some in iter(recording.read, None) for window in some):
        if window.channel is None:
            return None
        speech[window.channel, window.positions] = window.is_speech
    return speech


def assert_same_speech(bled, clean):
    found, right = speech_by_channel(bled), speech_by_channel(clean)
    near = maximum_filter1d(right, 2 * EDGE + 1)
    assert not (found & ~near).any() and (right & ~found).sum() <= EDGE


@pytest.mark.parametrize("delay", [0.004, 0.12, 0.4])
@pytest.mark.parametrize("decibels", [-6, -12, -20])
def test_a_loudspeaker_adds_no_speech_to_the_near_end(decibels, delay):
    near, far = clean = tracks(IN_TURN)
    assert_same_speech(np.stack([near + through_a_room(far, decibels, delay), far]), clean)


@pytest.mark.parametrize("turns", [IN_TURN, [(0, 0.5, 0), (1, 1.5, 1), (0, 8, 2), (1, 8.2, 3)]])
@pytest.mark.parametrize("decibels", [-6, -12, -20])
def test_two_microphones_in_a_room_each_keep_their_own_speech(decibels, turns):
    clean = tracks(turns)
    picked_up = [through_a_room(clean[1 - n], decibels, 0.004, n) for n in (0, 1)]
    assert_same_speech(clean + picked_up, clean)


def test_bleed_is_followed_when_its_delay_and_level_change():
    near, far = clean = tracks([(1, 0.5, 0), (0, 4.8, 1), (1, 13, 2)])
    early, late = through_a_room(far, -18, 0.05), through_a_room(far, -7, 0.35)
    assert_same_speech(np.stack([near + np.r_[early[: 9 * RATE], late[9 * RATE :]], far]), clean)


def test_bleed_that_an_echo_suppressor_lets_through_in_bursts_adds_no_speech():
    near, far = clean = tracks(IN_TURN)
    bursts = through_a_room(far, -8, 0.3) * (np.sin(np.arange(len(far)) / 2000) > 0)
    assert_same_speech(np.stack([near + bursts, far]), clean)


def test_a_very_soft_voice_under_a_loud_one_is_not_taken_for_bleed():
    loud, soft = tracks([(0, 0.5, 0), (1, 0.6, 1)]) * [[1], [0.05]]
    alone = speech_by_channel(tracks([(0, 9, 0), (1, 0.6, 1)]) * [[1], [0.05]])
    assert (speech_by_channel(np.stack([loud, soft]))[1] != alone[1]).sum() <= EDGE


@pytest.mark.parametrize("loudness", [1, 0.2])
def test_a_hum_hides_neither_a_channel_s_voice_nor_its_bleed(loudness):
    near, far = clean = tracks(IN_TURN) * [[loudness], [1]]
    hum = 0.1 * np.sin(2 * np.pi * 50 * np.arange(len(near)) / RATE)
    assert_same_speech(np.stack([near + hum + through_a_room(far, -20, 0.1), far]), clean)


@pytest.mark.parametrize("others", [1, 2])
def test_a_channel_with_very_little_gain_keeps_its_speech(others):
    loud, soft = tracks(IN_TURN[:3]), tracks(IN_TURN[3:])[1]
    channels = [loud.sum(axis=0)] if others == 1 else list(loud)
    found, right = (
        speech_by_channel(np.stack([*channels, gain * soft]), 1e-5)[-1] for gain in (0.005, 1)
    )
    assert (right & ~found).sum() <= EDGE


@pytest.mark.parametrize("faint", ["rustle", "bleed"])
def test_a_faint_sound_on_an_unused_channel_is_no_speaker(faint):
    voices = tracks(IN_TURN).sum(axis=0)
    rustle = np.random.default_rng(1).normal(0, 5e-4, len(voices)) * (voices != 0)[::-1]
    unused = rustle if faint == "rustle" else through_a_room(voices, -45, 0.1)
    assert speech_by_channel(np.stack([voices, unused]), 1e-5) is None


def test_a_track_that_is_out_of_step_may_have_the_bleed_first():
    near, far = clean = tracks(IN_TURN)
    early = np.roll(through_a_room(far, -12), -RATE // 5)
    assert_same_speech(np.stack([near + early, far]), clean)


def test_people_around_a_stereo_microphone_are_mixed():
    people = [tracks([turn]).sum(axis=0) for turn in IN_TURN[:3]]
    levels = [(0, -3, -6), (-6, -3, 0)]  # left, centre and right, in each channel
    channels = [
        sum(through_a_room(each, own[n], seed=3 * side + n) for n, each in enumerate(people))
        for side, own in enumerate(levels)
    ]
    assert speech_by_channel(np.stack(channels)) is None


@pytest.mark.parametrize("length", [1, 300, BLOCK, BLOCK + 1, 18 * RATE])
def test_channels_with_no_bleed_are_left_as_they_are(length):
    clean = tracks(IN_TURN)[:, RATE:][:, :length]
    blocks = np.split(clean, range(BLOCK, clean.shape[1], BLOCK), axis=1)
    found = np.hstack([block.samples for block in separated(blocks)])
    np.testing.assert_allclose(found, clean, atol=1e-3)


@pytest.mark.parametrize("length", [3 * BLOCK, 2 * BLOCK + FRAME])
def test_many_channels_may_take_the_time_that_their_separation_needs(length, monkeypatch):
    clock = SimpleNamespace(now=0)

    def slow_separation(samples):
        clock.now += (
            2.5  # seconds of CPU time, of the 3.2 that the default limit lets a file save up
        )
        power = np.zeros((len(samples), samples.shape[1] // bleed.HOP))
        return bleed.Separation(samples, power, power > 0)

    monkeypatch.setattr(bleed, "_separation", slow_separation)
    monkeypatch.setattr(
        pace, "time", SimpleNamespace(thread_time=lambda: clock.now, perf_counter=lambda: 0)
    )
    recording = Recording(io.BytesIO(wav(np.zeros((32, length)))), Options(diarize=True), 30)
    list(iter(recording.read, None))
    assert recording.duration == length and clock.now == 7.5
