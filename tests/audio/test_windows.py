import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_server.audio import vad
from asr_server.audio.recording import Recording
from asr_server.audio.window import FRAME
from asr_server.audio.windows import WindowCutter
from asr_server.options import Options, SpeechDetection
from tests.support.media import read, wav
from tests.support.speech import RATE, SENTENCES, join, pink_noise, say, silence, talk

PLANS = st.lists(st.tuples(st.sampled_from(SENTENCES), st.floats(0, 10)), min_size=1, max_size=6)


@settings(max_examples=20)
@given(plan=PLANS, longest=st.sampled_from([6, 15, 30]))
@pytest.mark.slow
def test_every_spoken_instant_is_in_exactly_one_window(plan, longest):
    audio = join(*(part for sentence, pause in plan for part in (silence(pause), say(sentence))))
    _, windows = read(wav(audio), longest)
    positions = np.concatenate([window.positions for window in windows])
    assert (np.diff(positions) > 0).all()
    assert np.isin(np.flatnonzero(abs(audio) > 0.05) // FRAME, positions).all()
    assert all(window.seconds <= longest for window in windows)


@pytest.mark.parametrize("shift", np.arange(0, 4, 0.5))
def test_cuts_fall_in_pauses_wherever_thirty_seconds_falls(shift):
    audio = join(say(SENTENCES[-1])[: int(shift * RATE)], talk(SENTENCES[:10], pause=0.25))
    _, windows = read(wav(audio))
    cut = windows[1].positions[0] * FRAME
    assert abs(audio[cut - 400 : cut + 400]).max() < 0.02


def test_long_pauses_are_left_out_and_times_stay_true():
    first, second = say(SENTENCES[0]), say(SENTENCES[1])
    _, [window] = read(wav(join(silence(3), first, silence(5), second)))
    assert window.seconds < (len(first) + len(second)) / RATE + 2
    expected = (3 * RATE, 8 * RATE + len(first) + len(second))
    assert window.extent() == pytest.approx(expected, abs=0.25 * RATE)


def test_a_recording_just_over_a_window_leaves_no_sliver():
    _, windows = read(wav(talk(SENTENCES, pause=0)[: int(30.01 * RATE)]))
    assert len(windows) == 2 and windows[1].seconds > 1.9


def test_with_detection_off_all_but_digital_silence_is_kept():
    assert read(wav(pink_noise(10, 0.01)))[1] == []
    assert read(wav(pink_noise(10, 0.01)), vad_filter=False)[1][0].seconds == 10
    assert read(wav(silence(10)), vad_filter=False)[1] == []


@pytest.mark.slow
def test_memory_does_not_grow_with_length():
    def peak(repeats):
        file = io.BytesIO(wav(np.tile(talk(SENTENCES), repeats)))
        tracemalloc.start()
        for _ in iter(Recording(file, Options(), 30).read, None):
            pass
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    vad.session()  # it is built once, for any length
    assert peak(12) < 1.2 * peak(2)


def test_a_brief_recording_needs_only_half_the_threshold():
    def windows(frames):
        cutter, probabilities = WindowCutter(30, SpeechDetection()), np.zeros(frames, np.float32)
        probabilities[10:20] = 0.35
        return [
            *cutter.feed(pink_noise(frames * FRAME / RATE, 0.1), probabilities),
            *cutter.finish(),
        ]

    assert len(windows(40)) == 1 and windows(200) == []
