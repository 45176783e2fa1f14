from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.text.words import split_words
from asr_server.transcript import SAMPLE_RATE, Segment, Span, Transcript, Word
from asr_server.transcripts.formats import cues as cues_module
from asr_server.transcripts.formats.cues import columns, cues
from asr_server.transcripts.formats.layout import CueLimits
from asr_server.transcripts.formats.subtitles import srt, vtt
from tests.support.media import parse_subtitles


def samples(seconds):
    return round(seconds * SAMPLE_RATE)


def transcript(text, start=0.0, pace=0.3, pauses=(), language="en"):
    words = []
    for number, piece in enumerate(split_words(text)):
        start += pauses[number] if number < len(pauses) else 0
        words.append(Word(samples(start), samples(start + pace), piece, 1))
        start += pace
    segment = Segment(words[0].start, words[-1].end, text, language, (), 0, 0, "stop", tuple(words))
    return Transcript((segment,), samples(start + 5))


PIECES = [
    "a",
    " the",
    " word,",
    " end.",
    " extraordinarily",
    "你好",
    "。",
    " é\u0301",
    " " + "x" * 60,
]


@given(
    text=st.lists(st.sampled_from(PIECES), min_size=1, max_size=120).map("".join).map(str.strip),
    pace=st.floats(0.05, 0.9),
    pauses=st.lists(st.sampled_from([0, 0, 0, 0.3, 4]), max_size=60),
    limits=st.builds(CueLimits, st.integers(8, 60), st.integers(1, 3), st.floats(1, 9)),
)
def test_cues_keep_every_character_and_every_limit(text, pace, pauses, limits):
    spoken = transcript(text, pace=pace, pauses=pauses)
    found = cues(spoken, limits)
    assert "".join("".join(cue.lines) for cue in found).replace(" ", "") == text.replace(" ", "")
    assert all(a.end + samples(0.08) <= b.start for a, b in pairwise(found))
    silences = [(a.end, b.start) for a, b in pairwise(spoken.segments[0].words)]
    for cue in found:
        assert (
            len(cue.lines) <= limits.max_line_count
            and max(map(columns, cue.lines)) <= limits.max_line_width
        )
        assert 0 < cue.end - cue.start <= samples(limits.max_cue_seconds)
        assert all(
            min(end, cue.end) - max(start, cue.start) <= samples(1) for start, end in silences
        )


def test_wide_characters_count_double():
    assert columns("你好ab") == 6
    assert (
        max(len(line) for cue in cues(transcript("好" * 99), CueLimits()) for line in cue.lines)
        <= 21
    )


def test_breaks_fall_at_punctuation():
    text = "When the rain had finally stopped, we all went out. Then we walked down to the river."
    assert [cue.lines for cue in cues(transcript(text), CueLimits())] == [
        ("When the rain had finally stopped,", "we all went out."),
        ("Then we walked down to the river.",),
    ]


def test_a_brief_word_stays_up_long_enough_to_read():
    [cue] = cues(transcript("Yes."), CueLimits())
    assert cue.end - cue.start == samples(1)


def test_without_word_times_text_is_spread_over_the_speech_and_not_the_pause():
    speech = (Span(0, samples(2)), Span(samples(8), samples(10)))
    segment = Segment(0, samples(10), "one two six ten", "en", (), 0, 0, "stop", speech=speech)
    first, second = cues(Transcript((segment,), samples(10)), CueLimits())
    assert (first.lines, second.lines) == (("one two",), ("six ten",))
    assert first.end <= samples(2) and second.start >= samples(8)


@pytest.mark.parametrize(("start", "clock"), [(1.9996, "00:00:02,000"), (3723.5, "01:02:03,500")])
def test_times_are_rounded_once(start, clock):
    assert srt(transcript("Hello.", start), CueLimits()).splitlines()[1].startswith(clock)


@pytest.mark.parametrize("write", [srt, vtt])
@pytest.mark.parametrize(
    "text",
    ["a --> b", "00:00:01,000 --> 00:00:02,000", "<b>a</b> <x> 1 < 2 > 0", "R&D &amp; co", "42",
     "NOTE this", "你好，世界"],
)  # fmt: skip
def test_ffmpeg_reads_back_the_same_text(write, text):
    [(start, end, shown)] = parse_subtitles(write(transcript(text, 3601, 0.1), CueLimits()))
    assert (start, shown.replace("\u2060", "")) == (3601, text) and end > start


def test_no_speech_gives_valid_empty_files():
    assert (srt(Transcript((), 0), CueLimits()), vtt(Transcript((), 0), CueLimits())) == (
        "",
        "WEBVTT\n\n",
    )


def test_breaking_a_long_word_measures_each_character_once(monkeypatch):
    measured, columns = [], cues_module.columns
    monkeypatch.setattr(cues_module, "columns", lambda t: measured.append(len(t)) or columns(t))
    text = "\u2060" * 2000 + "a" * 50
    pieces = cues_module._narrow(Word(0, 16_000, text, 0), 42)
    assert [columns(piece.text) for piece in pieces] == [42, 8] and sum(measured) <= 2 * len(text)


def lines(text, language, width):
    found = cues(transcript(text, pace=0.2, language=language), CueLimits(width))
    return [line for cue in found for line in cue.lines]


@pytest.mark.parametrize(
    ("language", "text", "whole"),
    [
        ("en", "They spoke of Martin King Jr. and his long march to the city.", ["Jr. and"]),
        ("en", "It was sent to Gen. Grant and Dr. Watson that day.", ["Gen. Grant", "Dr. Watson"]),
        ("de", "Das Haus wurde im 19. Jahrhundert hier gebaut.", ["19. Jahrhundert"]),
        ("fr", "Il nous a dit « bonjour » et puis il est parti !", ["bonjour »", "parti !"]),
        ("ja", "彼はちょっと待ってと言って、コンピューターを切った。",
         ["ちょっと", "待って", "言って、", "切った。"]),
        ("zh", "我们今天在北京大学讨论人工智能的发展和未来。",
         ["今天", "北京", "讨论", "发展", "未来。"]),
        ("th", "วันนี้อากาศดีมากเราจึงไปเที่ยวทะเลกันทั้งครอบครัว", ["อากาศ", "เที่ยว", "ทะเล"]),
    ],
)  # fmt: skip
@pytest.mark.parametrize("width", range(18, 32, 3))
def test_what_belongs_together_stays_on_one_line(language, text, whole, width):
    found = lines(text, language, width)
    assert len(found) > 1 and all(any(part in line for line in found) for part in whole)


def test_lines_are_balanced_and_do_not_end_on_a_leading_word():
    text = "The captain told a long story about the loss of his ship in a storm on the way to the"
    found = cues(transcript(f"{text} coast of Spain and the rescue of her crew."), CueLimits())
    leading = {"the", "a", "of", "his", "her", "in", "on", "to", "and", "about"}
    assert not {line.split()[-1] for cue in found for line in cue.lines} & leading
    assert all(min(map(len, cue.lines)) > 0.5 * max(map(len, cue.lines)) for cue in found)


def test_a_slower_reading_speed_uses_more_of_the_pause():
    spoken = transcript("Please bring a warm coat.", pace=0.3)
    [usual], [slow] = (cues(spoken, CueLimits(max_chars_per_second=pace)) for pace in (17, 12))
    assert (usual.end, slow.end) == (samples(1.5), samples(25 / 12))


def test_a_hesitation_is_shown_after_its_pause():
    first, second = cues(
        transcript("It hurt, and Dr. Smith came.", pauses=[0, 0, 0, 0, 2]), CueLimits()
    )
    assert (first.lines, second.lines) == (("It hurt,",), ("and Dr. Smith came.",))
    assert second.start == samples(3.2)
