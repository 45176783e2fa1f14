import re
from itertools import chain, groupby

import pytest

from asr_server.text.data_urls import data_url
from tests.support.media import encode, wav
from tests.support.speech import (
    RATE,
    SENTENCES,
    conversation,
    errors,
    join,
    resample,
    say,
    silence,
    talk,
)

LETTERS = list("ABACBCABCABC")


def speakers(segments):
    return [speaker for speaker, _ in groupby(segment["speaker"] for segment in segments)]


def diarized(server, data, **fields):
    return server.post(data, response_format="diarized_json", **fields).raise_for_status().json()


def known(samples, *names):
    references = [data_url(samples[name]) for name in names]
    return {"known_speaker_names": list(names), "known_speaker_references": references}


def test_voices_get_letters_in_the_order_of_first_speech_and_the_same_words(server, meeting, turns):
    answer = diarized(server, meeting)
    assert speakers(answer["segments"]) == LETTERS
    said = groupby(answer["segments"], lambda segment: segment["speaker"])
    for (_, segments), (_, text) in zip(said, turns, strict=True):
        assert errors(text, " ".join(segment["text"] for segment in segments)) <= 2
    assert answer["text"] == server.transcribe(meeting).text


def test_the_second_model_stands_in_with_a_warning_that_names_both(server, meeting):
    [warning] = [w for w in diarized(server, meeting)["warnings"] if "Resemblyzer" in w]
    assert "CAM++" in warning and "cannot be fetched from ModelScope" in server.log


def test_every_format_has_the_speakers(server, meeting):
    def answer(kind, **fields):
        return server.post(meeting, response_format=kind, diarize="true", **fields)

    assert [line[0] for line in answer("text").text.splitlines()] == LETTERS
    assert [block[:6] for block in answer("md").text.split("\n\n")] == [
        f"**{letter}** " for letter in LETTERS
    ]
    for kind in ("srt", "vtt"):
        lines = answer(kind).text.splitlines()
        assert [line[0] for line in lines if line[1:3] == ": "] == LETTERS
    assert speakers(answer("json").json()["segments"]) == LETTERS
    verbose = answer("verbose_json", timestamp_granularities="word").json()
    assert speakers(verbose["segments"]) == speakers(verbose["words"]) == LETTERS


def test_a_stream_has_the_speakers_of_the_whole(server, meeting):
    events = list(server.transcribe(meeting, response_format="diarized_json", stream=True))
    streamed = [e.model_dump() for e in events if e.type == "transcript.text.segment"]
    assert streamed == diarized(server, meeting)["segments"]
    *deltas, _ = server.transcribe(meeting, stream=True, extra_body={"diarize": True})
    assert speakers(delta.model_dump() for delta in deltas) == LETTERS


def test_a_lone_speaker_is_one(server):
    assert speakers(diarized(server, wav(talk(SENTENCES * 2)))["segments"]) == ["A"]


def test_both_voices_of_a_telephone_call_are_found(server):
    call = conversation(zip(["Linda", "John"] * 3, SENTENCES, strict=False))
    data = encode(call, rate=8000, format="wav", codec="pcm_mulaw")
    assert speakers(diarized(server, data)["segments"]) == list("ABABAB")


def test_quick_short_replies_go_to_the_right_person(server):
    asked = ["Is that the blue one?", "Can you spell your name?", "Was it sent on Monday?"]
    asked += ["Do you have the number?", "Shall I call you back?", "Is there anything else?"]
    replies = ["Yes, it is.", "Of course.", "I think so.", "Not with me.", "Yes, please.", "No."]
    said = zip(["Linda", "Cori"] * 6, chain(*zip(asked, replies, strict=True)), strict=True)
    segments = diarized(server, wav(conversation(said, pause=0.1)))["segments"]
    assert speakers(segments) == list("AB" * 6)
    assert all(segment["start"] < segment["end"] for segment in segments)


def test_a_person_who_goes_over_to_a_telephone_is_still_one(server):
    telephone = resample(resample(talk(SENTENCES[5:10]), RATE, 8000), 8000, RATE)
    answer = diarized(server, wav(join(talk(SENTENCES[:5]), telephone)))
    assert speakers(answer["segments"]) == ["A"]


def test_two_who_talk_at_once_both_have_turns_and_a_warning(server):
    opening = conversation(zip(["Linda", "John"] * 2, SENTENCES, strict=False))
    first, second = say(SENTENCES[4]), say(SENTENCES[5], "John")
    start = (len(opening) + len(first)) / RATE - 1.8
    both = join(opening, first, silence(4))
    both[round(start * RATE) :][: len(second)] += second
    answer = diarized(server, wav(both))
    heard = [turn for turn in answer["turns"] if turn["start"] < start + 0.9 < turn["end"]]
    assert speakers(heard) == ["A", "B"]
    [times] = re.findall(r"talk at once: ([\d.]+)-([\d.]+) s\.", str(answer["warnings"]))
    assert list(map(float, times)) == pytest.approx([start, start + 1.8], abs=0.6)


def test_turns_follow_the_voices_and_none_overlap_in_an_orderly_meeting(server, meeting):
    answer = diarized(server, meeting)
    assert speakers(answer["turns"]) == LETTERS and "at once" not in str(answer["warnings"])


@pytest.fixture(scope="module")
def conference():
    """John is on the left. Cori and Linda, who says more, are on the right."""
    names = ["John", "Cori", "Linda", "John", "Linda", "Cori", "Linda", "Cori", "Linda"]
    said = [
        (name, conversation([(name, text)])) for name, text in zip(names, SENTENCES, strict=False)
    ]
    return wav([join(*(s * ((name == "John") == side) for name, s in said)) for side in (1, 0)])


@pytest.mark.parametrize("fields", [{}, {"speakers": 3}])
def test_people_who_share_a_channel_are_told_apart(server, conference, fields):
    answer = diarized(server, conference, **fields)
    assert speakers(answer["segments"]) == speakers(answer["turns"]) == list("ACBABCBCB")


def test_a_search_for_voices_gives_the_others_a_transcript_s_letters(server, conference, samples):
    files = {"file": conference, "known_speaker_references[]": samples["Linda"]}
    heard = server.http.post("/v1/audio/turns", files=files, data={"known_speaker_names[]": "L"})
    assert speakers(heard.json()["turns"]) == list("ACLALCLCL")


def test_a_stream_tells_them_apart_too(server, conference):
    *deltas, _ = server.transcribe(conference, stream=True, extra_body={"diarize": True})
    assert speakers(delta.model_dump() for delta in deltas) == list("ACBABCBCB")


@pytest.mark.parametrize(
    "fields", [{"speakers": 2}, {"channels": "true"}, {"known_speaker_names": ["A", "B"]}]
)
def test_a_caller_can_say_that_each_channel_is_one_speaker(server, conference, fields):
    answer = diarized(server, conference, **fields)
    assert speakers(answer["segments"]) == speakers(answer["turns"]) == list("ABAB")


def test_a_sentence_that_another_finishes_is_cut_there(server):
    halves = [("John", "and then he walked along the river to"), ("Linda", "the old station")]
    opening = list(zip(["John", "Linda"] * 2, SENTENCES, strict=False))
    answer = diarized(server, wav(conversation([*opening, *halves], pause=0.1)))
    assert speakers(answer["segments"]) == list("ABABAB")
    assert errors("the old station", answer["segments"][-1]["text"]) == 0


@pytest.mark.parametrize(
    "fields, count",
    [({"speakers": 2}, 2), ({"max_speakers": 1}, 1), ({"min_speakers": 2, "max_speakers": 9}, 3)],
)
def test_a_stated_count_is_kept(server, meeting, fields, count):
    assert len(set(speakers(server.post(meeting, **fields).json()["segments"]))) == count


def test_a_count_that_the_voices_do_not_bear_out_gives_a_warning(server):
    answer = diarized(server, wav(talk(SENTENCES[:6])), speakers=2)
    assert "sound like fewer" in str(answer["warnings"])


@pytest.mark.parametrize(
    "fields, name",
    [
        ({"speakers": 0}, "speakers"),
        ({"speakers": 500}, "speakers"),
        ({"speakers": "two"}, "speakers"),
        ({"speakers": 9}, "speakers"),
        ({"min_speakers": 9}, "min_speakers"),
        ({"min_speakers": 3, "max_speakers": 2}, "min_speakers"),
        ({"speakers": 3, "max_speakers": 2}, "speakers"),
    ],
)
def test_an_impossible_count_is_named(server, fields, name):
    answer = server.post(wav(talk(SENTENCES[:1])), **fields)
    assert answer.status_code == 400 and answer.json()["error"]["param"] == name


@pytest.mark.parametrize("audio", [lambda: silence(3), lambda: say("Yes.")])
def test_next_to_no_speech_is_no_error(server, audio):
    assert set(speakers(diarized(server, wav(audio()))["segments"])) <= {"A"}


def test_known_voices_get_their_names_and_others_keep_their_letters(server, meeting, samples):
    fields = known(samples, "Cori", "John")
    answer = server.transcribe(meeting, response_format="diarized_json", **fields)
    expected = [{"A": "John", "C": "Cori"}.get(letter, letter) for letter in LETTERS]
    assert speakers(answer.model_dump()["segments"]) == expected
    assert fields["known_speaker_references"][0][100:140] not in server.log


def test_a_sample_may_be_a_file_and_an_absent_person_is_named_nowhere(server, samples):
    files = {"file": wav(talk(SENTENCES[:3])), "known_speaker_references[]": samples["John"]}
    fields = {"diarize": "true", "known_speaker_names[]": "John"}
    answer = server.http.post("/v1/audio/transcriptions", files=files, data=fields).json()
    assert speakers(answer["segments"]) == ["A"] and "John" not in str(answer)


@pytest.mark.parametrize("stream", [False, True])
def test_channels_are_named_by_voice(server, samples, stream):
    first, second = say(SENTENCES[0], "John"), say(SENTENCES[1])
    call = wav([join(first, 0 * second), join(0 * first, second)])
    fields = known(samples, "Linda", "John")
    answer = server.transcribe(call, response_format="diarized_json", stream=stream, **fields)
    body = (list(answer)[-1] if stream else answer).model_dump()
    assert speakers(body["segments"]) == ["John", "Linda"]


@pytest.mark.parametrize(
    "reference, fault",
    [
        (lambda: data_url(wav(say("Yes."))), "too short"),
        (lambda: data_url(wav(silence(4))), "no speech"),
        (lambda: data_url(b"some text" * 99), "not audio"),
        (lambda: data_url(wav(talk(SENTENCES * 2))), "too long"),
        (lambda: data_url(bytes(13 * 2**20)), "too large"),
        (lambda: "https://example.com/a.wav", "not a data URL"),
        (lambda: "data:audio/wav;base64,é", "not a data URL"),
    ],
)
def test_a_bad_reference_is_named(server, meeting, reference, fault):
    fields = {"known_speaker_names": "Ann", "known_speaker_references": reference()}
    answer = server.post(meeting, diarize="true", **fields)
    error = answer.json()["error"]
    assert (answer.status_code, error["param"]) == (400, "known_speaker_references")
    assert fault in error["message"] and (fault == "too large" or "'Ann'" in error["message"])


def test_each_reference_needs_a_name(server, meeting, samples):
    answer = server.post(
        meeting, diarize="true", known_speaker_references=data_url(samples["John"])
    )
    assert answer.status_code == 400 and "one name for each" in answer.text


def test_another_family_has_speakers_too(digits_server, meeting):
    """Two people's digits are never joined, so the texts are compared with no written forms."""
    answer = diarized(digits_server, meeting, speakers=3, itn=False)
    assert len(set(speakers(answer["segments"]))) > 1
    assert answer["text"] == digits_server.post(meeting, itn="false").json()["text"]
