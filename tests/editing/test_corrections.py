import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.errors import InvalidOption
from asr_server.text.words import tidy
from asr_server.transcripts.editing.corrections import Correction, corrected
from asr_server.transcripts.formats import edited
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import render
from tests.formats.test_subtitles import PIECES, transcript

STORED = Path(__file__).parents[1] / "released/archive/out/garden.opus.json"


def times(result):
    return {word.text.strip(): (word.start, word.end) for word in result.segments[0].words}


def test_untouched_words_keep_their_times():
    before = transcript("I met John Smyth at the old station today.", start=1)
    after = corrected(before, {0: Correction(text="So I met Jon Smith-Lee at the station, today.")})
    old, new = times(before), times(after)
    assert all(new[word] == old[word] for word in ("I", "met", "at", "the", "today."))
    assert (new["Jon"][0], new["Smith-Lee"][1]) == (old["John"][0], old["Smyth"][1])
    assert new["station,"] == old["station"] and new["So"][0] < new["So"][1] == old["I"][0]


@pytest.mark.parametrize("is_shorter", [True, False])
def test_a_segment_that_is_written_anew_keeps_its_time(is_shorter):
    long, short = "a b c d e f g h i j k l m n o p", "Dr. Smyth will see you now."
    before = transcript(long if is_shorter else short)
    after = corrected(before, {0: Correction(text=short if is_shorter else long)})
    (old,), (new,) = before.segments, after.segments
    assert (new.start, new.end) == (old.start, old.end)
    assert all(word.start < word.end for word in new.words)


texts = st.lists(st.sampled_from([*PIECES, "\n", " ...", "\0"]), max_size=30).map("".join)


@given(texts.map(tidy).filter(bool), texts)
def test_any_edit_gives_exactly_its_text_in_order(old, new):
    result = corrected(transcript(old, start=1), {0: Correction(text=new)})
    words = [word for segment in result.segments for word in segment.words]
    assert result.text == "".join(word.text for word in words) == tidy(new)
    edges = [time for word in words for time in (word.start, word.end)]
    assert edges == sorted(edges) and render(result, "srt", Layout()).count("-->") >= bool(words)


@pytest.fixture
def edit(tmp_path):
    def edit(change, encoding="utf-8"):
        body = json.loads(STORED.read_bytes())
        change(body)
        text = json.dumps(body, indent=1, ensure_ascii=False)
        (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
        return edited.read(tmp_path / "a.json")

    return edit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_edit_is_read_however_it_was_saved(edit, encoding):
    result = edit(
        lambda body: body["segments"][0].update(text="Zoë’s café.", speaker="René"), encoding
    )
    assert render(result, "text", Layout()) == "René: Zoë’s café.\n" and not result.warnings


def test_a_segment_can_be_moved_or_added(edit):
    def change(body):
        body["segments"][0].update(start=10, end=12)
        body["segments"].append({"start": 1, "end": 2, "text": "[Music]"})

    srt = render(edit(change), "srt", Layout())
    assert srt.startswith("1\n00:00:01,000 --> 00:00:02,000\n[Music]\n\n2\n00:00:10,000")


def test_an_edit_in_the_wrong_place_is_not_passed_over(edit):
    assert edit(lambda body: body.update(text="Other.")).warnings == (edited.UNUSED_TEXT,)


@pytest.mark.parametrize("fault", [{"start": "soon"}, {"end": -1}, {"text": None}, {"end": 1e99}])
def test_a_broken_edit_gets_the_file_and_the_place(edit, fault):
    with pytest.raises(InvalidOption, match=r"a\.json.*segments\[0\]"):
        edit(lambda body: body["segments"][0].update(fault))


def test_shortening_a_segment_by_hand_moves_no_word(edit):
    before = times(edit(lambda body: None))

    def split(body):
        [segment] = body["segments"]
        segment.update(text="The garden behind", end=segment["words"][2]["end"])

    assert times(edit(split)).items() < before.items()
