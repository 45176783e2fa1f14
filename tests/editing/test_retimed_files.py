"""Subtitle files as people have them, aligned to a transcript that needs no model."""

import json
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.errors import InvalidOption
from asr_server.transcript import Transcript
from asr_server.transcripts.editing.script import read_script, spoken_text
from asr_server.transcripts.formats import scripted, stored
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import render
from tests.formats.test_subtitles import samples, transcript
from tests.support.media import parse_subtitles
from tests.support.speech import SENTENCES

LINES, STARTS = SENTENCES[:5], [8, 20, 24.5, 37, 60]
SPOKEN = [
    (at, at + 0.3 * len(line.split()) + 0.4, line) for at, line in zip(STARTS, LINES, strict=True)
]
SOUNDS = [(1, 3, "[THUNDER]"), (14, 16, "(THE DOOR OF THE OLD HOUSE CREAKS)"), (30, 32, "♪ ♪"),
          (33, 35, "PARIS, 1944"), (66, 68, "[GUNSHOT]")]  # fmt: skip
FILM = sorted(SPOKEN + SOUNDS)


def heard(lines=LINES, starts=STARTS):
    segments = [transcript(line, at).segments[0] for line, at in zip(lines, starts, strict=True)]
    return Transcript(tuple(segments), segments[-1].end + samples(10))


def clock(seconds, form="{:02}:{:02}:{:06.3f}"):
    return form.format(int(seconds // 3600), int(seconds // 60 % 60), seconds % 60)


def srt(cues, shift=0, rate=1):
    def times(*span):
        return " --> ".join(clock(rate * at + shift).replace(".", ",") for at in span)

    return "".join(f"{n}\n{times(a, b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))


def answer(script, name, speech=None, **layout):
    kind = "srt" if name in scripted.OWN_FORMATS else name
    layout = Layout(response_format=kind, **layout)
    scripted.spoken(script, [name], layout)
    return scripted.rendered(speech or heard(), script, layout, name)


def retimed(*arguments, **layout):
    return answer(*arguments, **layout).body.decode()


def times(subtitles):
    return [at for start, end, _ in parse_subtitles(subtitles) for at in (start, end)]


def styled_srt(shift):
    marks = ["{{\\an8}}{}", '<font color="#ff0">{}</font>', "<I>{}</I>  ", "- {}", "TOM: {}"]
    cues = [(a, b, mark.format(text)) for (a, b, text), mark in zip(SPOKEN, marks, strict=True)]
    return srt(cues, shift).replace("0\n{", "0  X1:40 X2:600 Y1:20 Y2:50\n{")


def voiced_vtt(shift):
    head = "WEBVTT - A film\nLanguage: en\n\nSTYLE\n::cue(v) { color: red }\n\nREGION\nid:top\n"
    return head + "".join(
        f"\nNOTE at {a}\nchecked\n\ncue-{a}\n{clock(a + shift)[3:]} --> {clock(b + shift)[3:]} "
        f"line:10% region:top\n<v.loud Ann &amp; Tom><c.red>{text}</c>\n"
        for a, b, text in FILM
    )


def ass(shift, first="Layer", value="0"):
    def event(kind, a, b, text):
        span = ",".join(clock(at + shift, "{}:{:02}:{:05.2f}") for at in (a, b))
        return f"{kind}: {value},{span},Sign,Ann,0,0,0,,{text}\n"

    events = [
        event("Dialogue", a, b, r"{\i1\c&HFF&}" + text.replace(" ", r"\N", 1))
        for a, b, text in FILM
    ]
    events += [
        event("Dialogue", *SPOKEN[1][:2], r"{\i1\bord5}" + LINES[1].replace(" ", r"\N", 1)),
        event("Dialogue", 7, 12, r"{\pos(9,9)}Bakery, since 1901"),
        event("Dialogue", 7, 12, r"{\p1}m 0 0 l 100 0 100 100{\p0}"),
        event("Comment", 20, 22, "Check this with the director"),
        f"Comment: {value},0:00:00.00,0:00:00.00,Sign,,0,0,0,template line,{{\\k10}}\n",
    ]
    return (
        "[Script Info]\n; A note\nScriptType: v4.00+\n\n[V4+ Styles]\nFormat: Name, Fontsize\n"
        f"Style: Sign,20\n\n[Events]\nFormat: {first}, Start, End, Style, Name, MarginL, MarginR, "
        f"MarginV, Effect, Text\n{''.join(events)}\n[Aegisub Extradata]\nData: 1,a,b\n"
    )


def ssa(shift):
    return ass(shift, "Marked", "Marked=0").replace("4+", "4").replace("00+", "00")


def sbv(shift):
    return "".join(f"{clock(a + shift)[1:]},{clock(b + shift)[1:]}\n{t}\n\n" for a, b, t in FILM)


def rolling_vtt(shift):
    blocks, above = ["WEBVTT\nKind: captions\n"], " "
    for a, b, text in SPOKEN:
        first, *rest = text.split()
        words = (f"<{clock(a + shift + 0.3 * n)}><c> {word}</c>" for n, word in enumerate(rest, 1))
        start, end, held = (clock(at + shift) for at in (a, b, b + 0.01))
        blocks.append(f"{start} --> {end} align:start\n{above}\n{first}{''.join(words)}\n")
        blocks.append(f"{end} --> {held} align:start\n{text}\n \n")
        above = text
    return "\n".join(blocks)


FILES = [("srt", lambda shift: srt(FILM, shift)), ("srt", styled_srt), ("vtt", voiced_vtt),
         ("ass", ass), ("ssa", ssa), ("sbv", sbv), ("vtt", rolling_vtt)]  # fmt: skip


@pytest.mark.parametrize(("name", "write"), FILES)
@pytest.mark.parametrize("shift", [0, 3, -0.9, 0.3, 600])
def test_only_the_times_change_and_they_come_right(name, write, shift):
    found = answer(write(shift), name)
    assert (found.body.decode(), found.warnings) == (write(0), ())


@pytest.mark.parametrize("write", [styled_srt, rolling_vtt])
def test_each_line_is_read_once_and_without_markup(write):
    found = [
        passage.text.removeprefix("- ").removeprefix("TOM: ") for passage in read_script(write(0))
    ]
    assert found == list(LINES)


@pytest.mark.parametrize("write", [voiced_vtt, sbv])
def test_another_format_has_the_same_cues(write):
    assert retimed(write(3), "srt") == srt(FILM)


def test_ass_gives_its_lines_in_order_with_their_italics():
    found = [passage.cue for passage in read_script(ass(0))]
    assert found[:3] == ["<i>[THUNDER]</i>", "Bakery, since 1901", f"<i>The\n{LINES[0][4:]}</i>"]
    assert len(found) == len(FILM) + 1


def test_a_line_that_is_said_twice_is_no_rolling_caption():
    lines = ["No.", "No.", "No.", "Go away."]
    assert [p.text for p in read_script(srt((n, n + 1, t) for n, t in enumerate(lines)))] == lines


def test_a_right_file_stays_though_the_model_is_a_little_off():
    lines = [LINES[0].replace("The garden", "A warden"), "Mumble bumble.", *LINES[2:]]
    speech = heard(
        lines, [at + off for at, off in zip(STARTS, [0.1, 0, -0.1, 0.3, 0.05], strict=True)]
    )
    assert retimed(srt(FILM), "srt", speech) == srt(FILM)


def test_a_right_file_stays_though_the_model_puts_a_word_astray():
    first, rest = LINES[3].split(" ", 1)
    speech = heard([*LINES[:3], first, rest, LINES[4]], [*STARTS[:3], 34, 37.3, STARTS[4]])
    assert retimed(srt(FILM), "srt", speech) == srt(FILM)


@pytest.mark.parametrize("rate", [25 / 23.976, 24 / 25])
def test_another_frame_rate_is_undone(rate):
    assert times(retimed(srt(FILM, 2, rate), "srt")) == pytest.approx(times(srt(FILM)), abs=0.01)


def test_sounds_follow_their_own_side_of_a_break():
    lines = [f"{line[:-1]} {n}." for n, line in enumerate(SENTENCES[:6] * 2)]
    old = [(10 * n, 10 * n + 4, line) for n, line in enumerate(lines, 1)]
    old = sorted([*old, (64.2, 64.9, "[BELL]"), (68, 69, "[DOOR]")])
    new = [(a + 90 * (a > 65), b + 90 * (a > 65), text) for a, b, text in old]
    speech = heard(lines, [a for a, _, text in new if text in lines])
    assert retimed(srt(old), "srt", speech) == srt(new)


def test_one_misplaced_cue_goes_to_its_speech_and_the_others_stay():
    cues = [(a - 2, b - 2, text) if text == LINES[1] else (a, b, text) for a, b, text in FILM]
    assert times(retimed(srt(cues), "srt")) == pytest.approx(times(srt(FILM)), abs=0.5)


@pytest.mark.parametrize("span", [(0, 0), (0, 1), (5, 2)])
def test_with_no_useful_times_the_speech_decides_and_sounds_get_the_pauses(span):
    found = parse_subtitles(retimed(srt((*span, text) for _, _, text in FILM), "srt"))
    assert [text for _, _, text in found] == [text for _, _, text in FILM]
    assert [start for start, _, text in found if text in LINES] == STARTS
    assert all(end - start >= 1 - 1e-6 for start, end, _ in found)


def test_a_scene_that_was_cut_displaces_nothing():
    scene = [(24 + 4 * n, 27 + 4 * n, line) for n, line in enumerate(SENTENCES[5:] * 2)]
    later = [(a + 90, b + 90, text) for a, b, text in SPOKEN[2:]]
    found = answer(srt([*SPOKEN[:2], *scene, *later]), "srt")
    cues = parse_subtitles(found.body.decode())
    assert [start for start, _, text in cues if text in LINES] == STARTS
    assert len(cues) == len(scene) + 5 and "no room" in found.warnings[-1]
    assert sum(end - start for start, end, text in cues if text not in LINES) < 2


@pytest.mark.parametrize("joint", ["\n\n", " "])
def test_lines_inside_a_book_are_shown_at_their_times_and_alone(joint):
    def chapter(number):
        return [f"{line[:-1]} on page {number}{n}." for n, line in enumerate(SENTENCES[5:] * 12)]

    book = [*chapter(1), *LINES[:2], *chapter(2), *LINES[2:], *chapter(3)]
    speech = heard([line.replace("old", "cold").replace("My", "Why") for line in LINES])
    found = parse_subtitles(retimed(joint.join(book), "srt", speech))
    seen = [cue for cue in found if cue[1] - cue[0] > 0.002]
    assert seen == parse_subtitles(retimed(joint.join(LINES), "srt", speech))
    assert (
        " ".join(text for _, _, text in found).replace("\\N", " ").split() == " ".join(book).split()
    )


def test_a_misheard_word_stays_on_its_side_of_a_pause():
    speech = heard(["We all went to Mont fishy.", "Sis ternel was there too."], [1, 20])
    first, second = json.loads(
        retimed("We all went to Montfichet.\n\nCisternel was there too.", "verbose_json", speech)
    )["segments"]
    assert (first["end"], second["start"]) == (2.8, 20)


@pytest.mark.parametrize(
    ("lines", "script", "kept"),
    [
        (
            ["We all went home.", "Cisternel was there."],
            "We all went home again.",
            ("start", 1, 20),
        ),
        (["We all went homb.", "was there."], "We all went home.", ("end", 0, 2.2)),
    ],
)
def test_an_unheard_word_stays_with_its_sentence(lines, script, kept):
    text = retimed(f"{script} Sister Nell was there.", "verbose_json", heard(lines, [1, 20]))
    segments = json.loads(text)["segments"]
    assert [segment["text"].strip() for segment in segments] == [script, "Sister Nell was there."]
    assert segments[kept[1]][kept[0]] == kept[2]


def test_unheard_words_that_end_a_cue_stay_with_it():
    cues = [(a, b, f"{text} Ha ha.") for a, b, text in SPOKEN]
    found = json.loads(retimed(srt(cues), "verbose_json"))["segments"]
    assert found[0]["end"] < 13 and [segment["start"] for segment in found] == STARTS


def test_names_and_sounds_take_no_time_from_the_speech():
    script = f"TOM: [coughs] {LINES[0]} (laughs)\n\nAlice: {LINES[1]}"
    assert spoken_text(read_script(script)) == " ".join(LINES[:2])
    found = parse_subtitles(retimed(script, "srt", heard(LINES[:2], STARTS[:2])))
    assert [start for start, _, text in found if ":" in text] == [8, 20]


def test_words_in_brackets_that_are_spoken_keep_their_times():
    words = json.loads(retimed(f"({LINES[0]}) {' '.join(LINES[1:])}", "verbose_json"))["segments"]
    assert (words[0]["start"], words[0]["words"][1]["start"]) == (8, 8.3)


def test_the_json_has_the_sounds_in_their_places():
    text = retimed(srt(FILM, 3), "verbose_json", include=("subtitles",))
    assert [segment["start"] for segment in json.loads(text)["segments"]] == [a for a, _, _ in FILM]
    assert json.loads(text)["srt"] == srt(FILM)
    again = render(stored.read(text.encode()), "srt", Layout())
    assert times(again) == pytest.approx(times(srt(FILM)), abs=1)


def test_other_limits_still_apply():
    narrow = parse_subtitles(retimed(srt(FILM, 3), "srt", max_line_width=20, max_line_count=1))
    assert max(len(text) for _, _, text in narrow) <= 20 and narrow[0][0] == 1
    assert times(retimed(srt(SPOKEN), "srt", max_chars_per_second=5))[1] > SPOKEN[0][1] + 0.5


@pytest.mark.parametrize(
    ("script", "name", "layout", "cause"),
    [(srt(FILM), "ass", {}, "only for a script that is ASS"), (LINES[0], "sbv", {}, "is SBV"),
     (ass(0), "ass", {"max_line_width": 20}, "Leave out max_line_width")],
)  # fmt: skip
def test_a_format_that_cannot_be_written_is_refused_before_any_work(script, name, layout, cause):
    with pytest.raises(InvalidOption, match=cause):
        scripted.spoken(script, [name], Layout(**layout))


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("LRC", "[ar:Ann]\n[00:11.20]Hello there.\n[00:13.00][01:13.00]Again."),
        ("TTML", '<?xml version="1.0"?>\n<tt xmlns="http://www.w3.org/ns/ttml"><p>Hello</p></tt>'),
        ("SAMI", "<SAMI>\n<BODY><SYNC Start=100><P>Hello there."),
        ("MicroDVD", "{1}{1}23.976\n{25}{50}Hello|there."),
        ("MPL2", "[10][25]Hello there."),
        ("TMPlayer", "00:00:01:Hello there."),
        ("SCC", "Scenarist_SCC V1.0\n\n00:00:01:00\t9420 9420 c8e5"),
        ("Spruce STL", "$FontName = Arial\n00:00:01:00 , 00:00:02:00 , Hello"),
        ("JSON", '{\n  "text": "Hello there."}'),
        ("JSON", '[{"start": 1, "text": "Hello there."}]'),
        ("XML", '<?xml version="1.0"?><transcript><text start="1">Hello</text></transcript>'),
        ("HTML", "<!DOCTYPE html><p>Hello there."),
        ("RTF", r"{\rtf1\ansi Hello there.}"),
        ("PDF", "%PDF-1.4\n1 0 obj"),
        ("a table", "start\tend\ttext\n0\t900\tHello there."),
        ("a table", "speaker,Start Time,End Time,text\nA,0,9,Hello there."),
        ("a list of Audacity labels", "1.000000\t2.500000\tHello there."),
        ("text with timestamps", "0:01\nHello there.\n0:04\nAgain."),
        ("text with timestamps", "[00:00.000 --> 00:05.000] Hello there."),
        ("text with timestamps", "[00:00:01] Hello there."),
        ("text with timestamps", render(heard(), "md", Layout())),
    ],
)
def test_another_format_is_refused_by_its_name(name, script):
    with pytest.raises(InvalidOption, match=f"The script is {name}.*Convert it to plain text, SRT"):
        read_script(script)


@pytest.mark.parametrize(
    "script",
    ["[Music] Hello there.", "9:30 is when we start.\n10:15 is the break.", "{name} says hello.",
     "Start, end, and all between.", "Dialogue: a word for two people talking.", "<3 you all",
     "Agenda\n9:30 -> 10:00 Tea\nWe talk all day.", "<window opens> Hello there.",
     "[Events]\nWe had many.", "One.\nTwo.\nThree.\nFour.\n[00:01:00] Five."],
)  # fmt: skip
def test_prose_that_looks_a_little_like_a_format_is_prose(script):
    assert read_script(script)[0].text == " ".join(script.split())


def test_markup_that_was_text_stays_text():
    script = f"WEBVTT\n\n00:08.000 --> 00:12.000\n&lt;b&gt; {LINES[0]}\n"
    [(_, _, shown)] = parse_subtitles(retimed(script, "srt", heard(LINES[:1], [8])))
    assert shown.replace("\u2060", "") == f"<b> {LINES[0]}"


@pytest.mark.parametrize("head", ["", "0:00:01,0 --> 0:00:02,0\n", "WEBVTT\n\n0:01.0 --> 0:02.0\n",
                                  "Dialogue: 0,0:00:01.00,0:00:02.00,,,0,0,0,,"])  # fmt: skip
@pytest.mark.parametrize("piece", [" ", " \n", "{", "{\\i1}a", "<", "<c ", "[", "(", "1", "1:",
                                   "A", "AB ", "-", "\n\nNOTE", "&#1", "\nFormat: a"])  # fmt: skip
def test_hostile_scripts_are_read_at_once(head, piece):
    started = time.process_time()
    with suppress(InvalidOption):
        spoken_text(read_script(f"{head}{piece * (100_000 // len(piece))}x"))
    assert time.process_time() - started < 5


@given(st.lists(st.tuples(*[st.integers(0, 90)] * 2), min_size=len(FILM), max_size=len(FILM)))
def test_whatever_the_old_times_each_line_is_shown_while_it_is_spoken(spans):
    script = srt((a, b, text) for (a, b), (_, _, text) in zip(spans, FILM, strict=True))
    found = {text: (start, end) for start, end, text in parse_subtitles(retimed(script, "srt"))}
    for start, end, line in SPOKEN:
        assert start - 0.51 <= found[line][0] <= start + 0.26 and found[line][1] >= end - 0.81
    segments = scripted.Alignment(heard(), script, Layout()).transcript.segments
    marks = [at for segment in segments for w in segment.words for at in (w.start, w.end)]
    assert marks == sorted(marks)
