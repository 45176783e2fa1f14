"""Replacements in the query of a job's content change that answer alone."""

import json

import pytest


@pytest.fixture
def done(serve):
    served = serve(max_list_items=50).work()
    return served, served.ended(served.submit())["id"]


def test_they_apply_after_corrections_and_are_not_stored(done):
    served, id = done
    served.patch(id, 0, {"id": 1, "text": "How is Ann?"})
    pairs = json.dumps({"Ann": "[name]", "morning": "day"})
    assert served.content(id, replacements=pairs).text == "Good day. How is [name]?\n"
    assert "[name]" in served.content(id, response_format="srt", replacements=pairs).text
    original = served.content(id, original=True, **{"replacements[you]": "they"})
    assert original.text == "Good morning. How are they?\n"
    assert served.content(id).text == "Good morning. How is Ann?\n"


def test_segments_keep_their_ids(done):
    served, id = done
    answer = served.content(
        id, response_format="verbose_json", replacements='{"Good morning.": ""}'
    )
    assert [(s["id"], s["text"]) for s in answer.json()["segments"]] == [(1, "How are you?")]


@pytest.mark.parametrize(
    ("pairs", "status"),
    [
        ({"a": 1}, 400),
        ({"Good": "0 0"} | {str(n): f"{n + 1} {n + 1}" for n in range(40)}, 400),
        ({str(n): "x" for n in range(51)}, 413),
    ],
)
def test_bad_ones_are_refused(done, pairs, status):
    served, id = done
    answer = served.content(id, replacements=json.dumps(pairs))
    assert (answer.status_code, answer.json()["error"]["param"]) == (status, "replacements")
