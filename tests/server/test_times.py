from itertools import pairwise

import numpy as np
import pytest

from tests.support.media import encode, parse_subtitles, wav
from tests.support.speech import RATE, SENTENCES, errors, join, say, silence, talk, words


def sounding(samples, offset=0.0):
    """When synthesised speech really starts and ends."""
    return np.flatnonzero(abs(samples) > 0.02)[[0, -1]] / RATE + offset


def test_words_spoken_apart_are_found_where_they_were_put(server):
    spoken, audio, truth = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"], silence(1), []
    for number, word in enumerate(spoken):
        truth.append(sounding(say(word + ","), len(audio) / RATE))
        audio = join(audio, say(word + ","), silence(0.2 + 0.6 * number))
    found = server.timed(wav(audio), language="en").words
    assert [word.word for word in found] == spoken
    assert np.abs(np.array([(w.start, w.end) for w in found]) - truth).max() < 0.25


def test_times_are_ordered_and_do_not_drift_over_ten_minutes(server):
    pieces, truth, time = [], [], 0.0
    for number in range(68):
        pieces += [say(SENTENCES[number % 16]), silence(0.3 + number % 5 * 2.9)]
        truth.append(sounding(pieces[-2], time))
        time += (len(pieces[-2]) + len(pieces[-1])) / RATE
    answer = server.timed(wav(join(*pieces)))
    assert time > 600 and all(a.start <= a.end <= b.start for a, b in pairwise(answer.words))
    assert [segment.id for segment in answer.segments] == list(range(len(answer.segments)))
    for edge, times in zip(["start", "end"], np.transpose(truth), strict=True):
        found = np.array([getattr(word, edge) for word in answer.words])
        misses = np.abs(found[:, None] - times).min(axis=0)
        assert np.median(misses[:16]) < 0.1 and np.median(misses[-16:]) < 0.1
    for word in answer.words:
        assert any(start - 0.2 <= word.start and word.end <= end + 0.2 for start, end in truth)


def test_cues_cover_no_silence_and_end_with_the_file(server):
    audio = join(say(SENTENCES[0]), silence(20), say(SENTENCES[1])[:-6000])
    first, second = parse_subtitles(server.transcribe(wav(audio), response_format="srt"))
    assert first[1] < 5 and second[0] > 22 and second[1] <= len(audio) / RATE + 0.001


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_cues_are_made_of_speech_that_hesitates_after_its_first_word(server, format):
    audio = join(say("Monday,"), silence(0.1), say(SENTENCES[1]))
    cues = parse_subtitles(server.transcribe(wav(audio), response_format=format, language="en"))
    assert errors(["Monday", SENTENCES[1]], " ".join(text for _, _, text in cues)) <= 1


def test_cue_limits_can_be_set(server):
    limits = {"max_line_width": 16, "max_line_count": 1, "max_cue_seconds": 2}
    cues = parse_subtitles(
        server.post(wav(talk(SENTENCES[:2])), response_format="vtt", **limits).text
    )
    assert all(len(text) <= 16 and end - start <= 2 for start, end, text in cues) and len(cues) > 6


@pytest.mark.parametrize("format", ["matroska", "mp4"])
def test_audio_that_starts_late_keeps_its_place_in_a_video(server, format):
    data = encode(say(SENTENCES[0]), format=format, codec="aac", video="mpeg4", starts_at=4)
    assert server.timed(data).words[0].start == pytest.approx(4, abs=0.2)


def test_a_gap_in_the_container_is_kept(server):
    length = len(talk(SENTENCES[:1])) / RATE
    data = encode(talk(SENTENCES[:2]), format="matroska", codec="aac", gap=(length - 0.25, 3))
    assert server.timed(data).segments[1].start == pytest.approx(length + 3, abs=0.2)


def call(crosstalk):
    turns = [talk([sentence]) for sentence in SENTENCES[:5]]
    left, right = (
        join(*(turn * (n % 2 == side) for n, turn in enumerate(turns))) for side in (0, 1)
    )
    right = right / 5  # the far end is often quieter
    return wav([left + crosstalk * right, right + crosstalk / 5 * np.roll(left, 80)])


@pytest.mark.parametrize("crosstalk", [0, 0.1])
def test_the_channels_of_a_call_are_speakers_in_time_order(server, crosstalk):
    turns = server.transcribe(call(crosstalk), response_format="diarized_json").segments
    assert [turn.speaker for turn in turns] == list("ABABA")
    assert errors(SENTENCES[:5], " ".join(turn.text for turn in turns)) <= 1


def test_speakers_can_be_named_and_streamed(server):
    asked = {"response_format": "diarized_json", "known_speaker_names": ["agent", "caller"]}
    events = list(server.transcribe(call(0), stream=True, **asked))
    turns = [event for event in events if event.type == "transcript.text.segment"]
    assert [turn.speaker for turn in turns] == ["agent", "caller"] * 2 + ["agent"]
    assert "".join(e.delta for e in events if e.type == "transcript.text.delta") == events[-1].text


@pytest.mark.parametrize("gains", [[1], [1, 1], [1, 0.2], [1, 0]])
def test_channels_that_do_not_differ_are_one_speaker_with_a_warning(server, gains):
    data = wav([gain * talk(SENTENCES[:1]) for gain in gains])
    answer = server.post(data, channels="true").json()
    assert words(answer["text"]) == words(SENTENCES[0]) and "do not differ" in answer["warnings"][0]
