"""From a file to its speakers' names, with made-up words and embeddings in place of models."""

import asyncio
import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from asr_server.audio.recording import Recording
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.pipeline.flow import Origin
from asr_server.pipeline.speakers import WORDLESS_CHANNEL, SpeakerLabeller
from asr_server.transcript import Segment
from tests.support.media import wav
from tests.support.speech import RATE, SENTENCES, chords, pink_noise, say

SECONDS = 12
NAMES = {"diarize": True, "known_speaker_names": ("Al", "Bo")}


def track(sound, start=0):
    return np.pad(sound, (start * RATE, SECONDS * RATE))[: SECONDS * RATE]


def talking():
    return track(say(SENTENCES[0], "John")) + track(say(SENTENCES[1], "Linda"), 5)


def bursts():
    return pink_noise(SECONDS, 0.05) * (np.arange(SECONDS * RATE) // RATE % 2)


def outcome_of(voices, has_model):
    """Each of `voices` is a person, who speaks for the next two seconds."""
    count = len(voices)
    spans = 2 * RATE * (np.arange(count)[:, None] + [0, 1])
    embeddings = np.eye(64)[voices] + np.random.default_rng(0).normal(0, 0.08, (count, 64))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    heard = Snippets(
        spans, np.full(count, 2.0), np.zeros(count), embeddings, np.zeros((count, count))
    )
    said = tuple(Segment(*span, "Yes.", "en", (), 0, 0, "stop", ()) for span in spans.tolist())
    return Outcome(said, voices=heard if has_model else None)


def labelled(tracks, options, voices):
    """The speakers in order, and the warnings. `voices` has who is heard on each channel."""
    recording = Recording(io.BytesIO(wav(np.stack(tracks))), options, 30)
    windows = {window.channel: window for some in iter(recording.read, None) for window in some}

    async def get():
        return SpeakerModel("campplus", Path(), Path())

    async def outcomes():
        for channel, window in windows.items():
            has_model = bool(await labeller.model_for(window))
            yield Origin(0, channel), outcome_of(voices.get(channel, []), has_model)

    async def label():
        found = labeller.labelled(SimpleNamespace(outcomes=outcomes))
        return [segment.speaker async for _, outcome in found for segment in outcome.segments]

    model = SimpleNamespace(speaker_model=SimpleNamespace(get=get))
    labeller = SpeakerLabeller(model, options, recording)
    return list(dict.fromkeys(asyncio.run(label()))), labeller.warnings


ONE, TWO = [0] * 8, [0] * 6 + [1] * 8


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("noise", [bursts, lambda: chords(SECONDS)])
@pytest.mark.parametrize(
    ("fields", "names"), [({"speakers": 2}, ["A", "B"]), (NAMES, ["Al", "Bo"])]
)
def test_two_people_opposite_a_noise_are_told_apart(side, noise, fields, names):
    tracks = [noise(), talking()] if side else [talking(), noise()]
    assert labelled(tracks, Options(**fields), {side: TWO})[0] == names


def test_a_noise_that_the_models_listen_to_takes_nobody_s_place():
    options = Options(speakers=2, chunking_strategy="none")
    assert labelled([bursts(), talking()], options, {1: TWO})[0] == ["A", "B"]


@pytest.mark.parametrize(
    ("fields", "names"), [({"speakers": 2}, ["A", "B"]), (NAMES, ["Al", "Bo"])]
)
def test_a_channel_with_a_lone_syllable_is_still_a_person(fields, names):
    syllable = track(say("Yes.")[: RATE // 4], 10) + np.roll(bursts(), RATE) * 0.1
    tracks, options = [talking(), syllable], Options(**fields)
    recording = Recording(io.BytesIO(wav(np.stack(tracks))), options, 30)
    list(iter(recording.read, None))
    assert (recording.channels, recording.spoken) == ([0, 1], [0])
    assert labelled(tracks, options, {0: ONE, 1: [1]})[0] == names


def test_a_caller_can_still_say_that_each_channel_is_one_speaker():
    assert labelled([bursts(), talking()], Options(channels=True), {1: TWO}) == (["B"], [])


@pytest.mark.parametrize(
    ("fields", "voices", "warnings"),
    [
        ({"speakers": 2}, {0: TWO}, [WORDLESS_CHANNEL]),
        (NAMES, {1: TWO}, [WORDLESS_CHANNEL]),
        ({"speakers": 2}, {0: TWO, 1: ONE}, []),
        ({"speakers": 2}, {}, []),
        ({"channels": True}, {0: TWO}, []),
    ],
)
def test_a_channel_that_passes_for_speech_should_have_words(fields, voices, warnings):
    tracks = [talking(), track(say(SENTENCES[2], "John"), 8)]
    assert labelled(tracks, Options(**fields), voices)[1] == warnings


@pytest.mark.parametrize(
    ("fields", "voices", "names"),
    [
        (NAMES, ONE, ["Bo"]),
        (NAMES, TWO, ["Al", "Bo"]),
        ({"channels": True, "known_speaker_names": ("Al", "Bo")}, ONE, ["Bo"]),
        ({"diarize": True, "known_speaker_names": ("Al",)}, ONE, ["Al"]),
        ({"diarize": True}, ONE, ["A"]),
    ],
)
def test_a_person_alone_on_the_second_channel_has_the_second_name(fields, voices, names):
    tracks = [np.zeros(SECONDS * RATE), talking()]
    assert labelled(tracks, Options(**fields), {None: voices, 0: voices})[0] == names


def test_a_person_alone_opposite_a_noise_has_their_channel_s_name():
    assert labelled([bursts(), talking()], Options(**NAMES), {1: ONE})[0] == ["Bo"]
