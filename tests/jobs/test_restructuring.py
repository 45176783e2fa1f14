"""Splitting, joining, inserting and re-timing through PATCH."""

import pytest

from tests.support.jobs import JOBS, spoken


@pytest.fixture
def edit(serve, model, either):
    """Makes an edit, and gives the segments after it, or the refusal."""
    model.transcript = spoken(["Good morning to you.", "How are you?", "Well."], "AB")
    served = serve(**either)
    url = f"{JOBS}/{served.completed()}"

    def edit(**steps):
        revision = served.http.get(url).json()["revision"]
        answer = served.http.patch(f"{url}/content", json={"revision": revision} | steps)
        for kind in ("srt", "docx", "diarized_json")[: 2 + ("insert" not in steps)]:
            assert served.http.get(f"{url}/content?response_format={kind}").status_code < 500
        shown = served.http.get(f"{url}/content?response_format=verbose_json").json()
        return shown["segments"] if answer.is_success else answer.json()["error"]

    return edit


def texts(segments):
    return [segment["text"].strip() for segment in segments]


def times(segments):
    return [(word["start"], word["end"]) for each in segments for word in each["words"]]


def test_words_keep_their_times_and_segments_their_ids(edit):
    before = edit()
    after = edit(split=[{"id": 0, "before": 2}])
    assert texts(after)[:2] == ["Good morning", "to you."] and times(after) == times(before)
    assert [(each["id"], each["speaker"]) for each in after] == list(
        zip((0, 3, 1, 2), "AABA", strict=True)
    )
    after = edit(join=[{"id": 3}])
    assert texts(after) == ["Good morning", "to you. How are you?", "Well."]
    after = edit(segments=[{"id": 3, "text": "to you. Who are you?"}], speakers={"A": "Ann"})
    assert times(after) == times(before) and {each["speaker"] for each in after} == {"Ann"}
    assert texts(edit(segments=[{"id": 3, "text": ""}])) == ["Good morning", "Well."]


def test_a_segment_is_inserted_and_timed_anew(edit):
    after = edit(insert=[{"start": 1.6, "end": 1.9, "text": "Hi  there.", "speaker": "C"}])
    assert (after[1]["text"], after[1]["start"], after[1]["end"]) == (" Hi there.", 1.6, 1.9)
    after = edit(retime=[{"id": 0, "start": 0.1}, {"id": after[1]["id"], "start": 3.3, "end": 3.5}])
    assert times(after)[:2] == [(0.1, 0.4), (0.4, 0.8)] and after[2]["text"] == " Hi there."
    assert times(after) == sorted(times(after))


def test_segments_with_no_length_stay_in_the_order_in_which_they_were_put(edit):
    def put(id, after):
        return {"id": id, "after": after, "words": [{"word": str(id), "start": 2, "end": 2}]}

    ids = range(999, 899, -1)
    edit(put=list(map(put, ids, [0, *ids])))
    assert texts(edit(put=[put(5000, 999)]))[1:-2] == ["999", "5000", *map(str, ids[1:])]


@pytest.mark.parametrize(
    "steps",
    [
        {"split": [{"id": 0, "before": 2}, {"id": 0, "before": 2}]},
        {"join": [{"id": 2}]},
        {"join": [{"id": 9}]},
        {"insert": [{"start": 1, "end": 99, "text": "Late."}]},
        {"insert": [{"start": 1, "end": 2, "text": " "}]},
        {"retime": [{"id": 1, "end": 0.5}]},
        {"retime": [{"id": 1, "end": 1e308}]},
        {"put": [{"id": 9, "words": []}]},
        {"put": [{"id": 0, "words": [{"word": "x" * 30_000, "start": 0, "end": 1}]}]},
    ],
)
def test_a_bad_step_changes_nothing(edit, steps):
    before = edit()
    assert edit(**steps)["type"] == "invalid_request_error" and edit() == before


def test_an_added_segment_keeps_the_times_that_it_is_given_again(edit):
    for end in (1.8, 1.9):
        words = [{"word": "Yes.", "start": 1.7, "end": end}]
        added = edit(put=[{"id": 2**24, "after": 0, "words": words}])[1]
        assert (added["start"], added["end"]) == (1.7, end)


def test_new_words_never_move_a_segment_before_its_neighbour(edit):
    second = edit(split=[{"id": 1, "before": 1}])[2]
    after = edit(segments=[{"id": second["id"], "text": "and so then, I ask, are you?"}])
    assert texts(after)[1:3] == ["How", "and so then, I ask, are you?"]


def test_joined_segments_that_overlap_keep_their_words_in_order(edit):
    edit(insert=[{"start": 0.2, "end": 0.3, "text": "Mm."}])
    joined = edit(join=[{"id": 0}])[:1]
    assert joined[0]["end"] == 1.6 and times(joined) == sorted(times(joined))
