"""Right-to-left subtitles. libass needs each line between U+202B and U+202C."""

from dataclasses import replace

import pytest

from asr_server.transcripts.editing.corrections import Correction, corrected
from asr_server.transcripts.editing.script import read_script
from asr_server.transcripts.formats import scripted
from asr_server.transcripts.formats.layout import CueLimits, Layout
from asr_server.transcripts.formats.render import render
from asr_server.transcripts.formats.subtitles import srt, vtt
from tests.formats.test_subtitles import transcript

ARABIC, HEBREW = "ذهب الولد إلى المدرسة صباحا.", "קניתי iPhone חדש היום!"


def lines(subtitles):
    return subtitles.partition(" --> ")[2].strip().splitlines()[1:]


def marked(line):
    return f"\u202b{line}\u202c"


@pytest.mark.parametrize("write", [srt, vtt])
@pytest.mark.parametrize("text", [ARABIC, HEBREW])
def test_each_line_states_its_direction(write, text):
    found = lines(write(transcript(text, language=None), CueLimits(18)))
    assert len(found) == 2 and all(line == marked(line[1:-1]) for line in found)
    assert " ".join(line[1:-1] for line in found) == text


@pytest.mark.parametrize(
    ("speaker", "text", "line"),
    [
        ("Mary Ann Smith", "نعم.", marked("Mary Ann Smith: نعم.")),
        ("أحمد علي", "Yes.", "أحمد علي: Yes."),
        (None, "They say שלום there.", "They say שלום there."),
    ],
)
def test_the_speech_sets_the_direction_and_the_label_follows_it(speaker, text, line):
    spoken = transcript(text)
    spoken = replace(spoken, segments=(spoken.segments[0].spoken_by(speaker),))
    assert lines(srt(spoken, CueLimits())) == [line]


@pytest.mark.parametrize("kind", ["text", "verbose_json", "md", "tsv"])
def test_other_formats_have_no_marks(kind):
    assert "\u202b" not in render(transcript(ARABIC), kind, Layout())


@pytest.mark.parametrize("write", [srt, vtt])
def test_our_subtitles_are_read_back_as_a_script(write):
    spoken = transcript(ARABIC, 2, language="ar")
    script = write(spoken, CueLimits())
    assert [passage.text for passage in read_script(script)] == [ARABIC]
    found = scripted.Alignment(spoken, script, CueLimits()).subtitles
    assert found == {"srt": srt(spoken, CueLimits()), "vtt": vtt(spoken, CueLimits())}


def test_a_line_that_is_pasted_as_a_correction_is_not_marked_twice():
    spoken = transcript(ARABIC, language="ar")
    pasted = corrected(spoken, {0: Correction(text=marked(ARABIC))})
    assert srt(pasted, CueLimits(18)) == srt(spoken, CueLimits(18))


@pytest.mark.parametrize(
    ("cue", "line"),
    [(f"<i>{ARABIC}</i>", f"<i>{marked(ARABIC)}</i>"), (f".{ARABIC[:-1]}", f".{ARABIC[:-1]}")],
)
def test_a_script_s_cue_is_marked_only_in_a_new_format_and_if_its_author_did_nothing(cue, line):
    script = f"WEBVTT\n\n00:00.000 --> 00:02.000\n{cue}\n"
    found = scripted.Alignment(transcript(ARABIC), script, CueLimits()).subtitles
    assert (found["vtt"], lines(found["srt"])) == (script, [line])
