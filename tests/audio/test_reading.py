"""The detector in its threads and on our graph, and the resampler on gathered frames."""

import io

import av
import numpy as np
import pytest
import soundfile

from asr_server.audio import vad
from asr_server.audio.decode import BLOCK
from asr_server.audio.recording import Recording
from asr_server.audio.resampling import Resampler
from asr_server.audio.vad import SpeechDetector
from asr_server.options import Options
from tests.support.speech import SENTENCES, join, silence, talk


@pytest.mark.parametrize("size", [BLOCK, BLOCK // 8])
def test_blocks_that_are_judged_at_once_get_what_they_get_in_turn(size):
    audio = join(talk(SENTENCES[:2]), silence(9), talk(SENTENCES[2:4])).astype(np.float32)
    blocks = np.split(audio, range(size, len(audio), size))
    begun = list(map(SpeechDetector().begin, blocks))
    expected = np.hstack(list(map(SpeechDetector().probabilities, blocks)))
    np.testing.assert_array_equal(np.hstack([found() for found in begun]), expected)
    assert expected.max() > 0.9


@pytest.mark.parametrize("layout", ["mono", "stereo", "5.1", "hexadecagonal"])
def test_gathered_frames_give_the_samples_of_single_ones(layout):
    def frames():
        random = np.random.default_rng(0)
        planar = av.AudioResampler("fltp", layout, 44_100)
        for _ in range(50):
            values = random.uniform(-1, 1, (1, 1152 * channels)).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(values, "flt", layout)
            frame.sample_rate = 44_100
            yield from planar.resample(frame)

    channels, plain = av.AudioLayout(layout).nb_channels, av.AudioResampler("flt", layout, 16_000)
    expected = [out.to_ndarray() for frame in [*frames(), None] for out in plain.resample(frame)]
    ours = Resampler(next(frames()))
    pieces = [piece for frame in frames() for piece in ours.feed(frame)] + ours.finish()
    np.testing.assert_array_equal(np.hstack(pieces).T.ravel(), np.hstack(expected).ravel())


def test_only_a_long_recording_waits_for_our_graph():
    vad.session.cache_clear()
    detector, block = SpeechDetector(), np.resize(talk(SENTENCES[:2]), BLOCK)
    detector.probabilities(block)
    assert not vad.session.cache_info().currsize
    for _ in range(75):
        detector.probabilities(block)
    assert vad.session.cache_info().currsize


def test_our_graph_gives_the_probabilities_of_the_published_one():
    frames = np.resize(talk(SENTENCES[:2]), (200, 576))
    inputs = {"input": frames, "h": np.full((1, 1, 128), 0.1, "f"), "c": np.ones((1, 1, 128), "f")}
    published = vad.published_session().run(**inputs)
    assert published[0].min() < 0.1 and published[0].max() > 0.9
    for ours, theirs in zip(vad.session().run(**inputs), published, strict=True):
        np.testing.assert_allclose(ours.ravel(), theirs.ravel(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [16_000, 8_000])
@pytest.mark.parametrize(("scale", "spike"), [(1, 1e30), (1, -1e8), (2**15, 1e12), (2**31, 0)])
def test_a_spike_in_a_float_file_loses_no_speech(rate, scale, spike):
    def speech_seconds(samples):
        soundfile.write(file := io.BytesIO(), samples, rate, "FLOAT", format="WAV")
        read = iter(Recording(file, Options(), 30).read, None)
        return sum(window.speech_seconds for windows in read for window in windows)

    clean = talk(SENTENCES[:3])[:: 16_000 // rate]
    spiked = clean * scale
    spiked[rate] = spike
    assert speech_seconds(spiked) == pytest.approx(speech_seconds(clean), abs=0.3)
