import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.errors import InvalidOption
from asr_server.text.words import split_words
from asr_server.transcripts.editing.alignment import aligned
from asr_server.transcripts.editing.matching import match
from asr_server.transcripts.editing.script import read_script
from asr_server.transcripts.formats.cues import cues
from asr_server.transcripts.formats.layout import CueLimits
from tests.formats.test_subtitles import samples, transcript
from tests.support.media import parse_subtitles, wav
from tests.support.server import MODEL, STAND_IN_COMMAND, run
from tests.support.speech import RATE, SENTENCES, say, talk
from tests.support.stand_in import another

SPOKEN = SENTENCES[:4]
STARTS = [len(talk(SPOKEN[:n])) / RATE if n else 0 for n in range(4)]
CUES = ["<i>The garden behind the old house</i>\nhas many yellow flowers.", *SPOKEN[1:]]
SRT = "".join(f"{n + 1}\n00:1{n}:00,000 --> 00:1{n}:01,000\n{c}\n\n" for n, c in enumerate(CUES))


@given(*[st.lists(st.sampled_from("abc"), max_size=40)] * 2)
def test_blocks_cover_both_sides_in_order(old, new):
    blocks = match(old, new)
    assert [n for block in blocks for n in block.old] == list(range(len(old)))
    assert [n for block in blocks for n in block.new] == list(range(len(new)))
    assert all([old[n] for n in b.old] == [new[n] for n in b.new] for b in blocks if b.is_equal)


def test_an_hour_recovers_from_a_skipped_paragraph_and_an_ad_lib():
    said = [f"{sentence[:-1]} number {n}." for n, sentence in enumerate(SENTENCES * 56)]
    skipped, ad_lib = (
        "The man in the boat saw the house by the river.",
        "Oh sorry, let me find my place.",
    )
    heard = transcript(" ".join([*said[:600], ad_lib, *said[600:]]))
    script = "\n\n".join([*said[:300], *[skipped] * 9, *said[300:]])
    result = aligned(heard, read_script(script))
    assert result.text == " ".join(script.split())
    first, second = result.warnings
    assert "no speech was heard for words" in first and "The man in the boat" in first
    assert ad_lib in second and "not in the script" in second
    starts = {word.text: word.start for word in heard.segments[0].words if word.text[1].isdigit()}
    found = {word.text: word.start for segment in result.segments for word in segment.words}
    assert starts.items() <= found.items()


def test_other_spellings_take_the_time_of_what_was_heard():
    result = aligned(
        transcript("It cost 25 dollars, OK?"), read_script("It cost twenty five dollars, okay?")
    )
    words = result.segments[0].words
    assert (words[2].start, words[3].end) == (samples(0.6), samples(0.9)) and not result.warnings


@pytest.mark.parametrize("script", ["", " ... ", "WEBVTT\n\n00:01.000 --> 00:02.000\n\n", "x " * 9])
def test_a_script_that_cannot_be_used_is_refused(script):
    with pytest.raises(InvalidOption, match="script"):
        aligned(transcript(SENTENCES[0]), read_script(script))


def test_webvtt_gives_its_words_alone():
    text = "WEBVTT\n\nNOTE no\n\nid\n00:01.000 --> 00:02.000 line:0\n<v Ann>R&amp;D\n<I>now</I>\n"
    [passage] = read_script(text)
    assert (passage.text, passage.cue) == ("R&D now", "R&D\n<i>now</i>")


@pytest.mark.parametrize(
    "script",
    [
        "1\n{0}\nIt was\n1984\n\n2\n{0}\n\n3\n{0}\n42\n\n4\n{0}\nIt was\n1985",
        "WEBVTT\n\n{0}\nIt was\n1984\n\n{0}\n42\n\nNOTE a\nb\n\nthe end\n{0}\nIt was\n1985",
    ],
)
def test_a_number_in_a_cue_is_text_and_a_name_or_note_is_not(script):
    found = read_script(script.format("00:00:01.000 --> 00:00:02.000"))
    assert [passage.cue for passage in found] == ["It was\n1984", "42", "It was\n1985"]


@pytest.mark.parametrize(
    "script", ["WEBVTT\n\n{0}\n\nAstray\n\n{0}\nYes.", "1\n{0}\nFrom 1:02:03.4 to 1:02:05.6"]
)
def test_no_text_is_lost_or_misplaced_in_silence(script):
    with pytest.raises(InvalidOption, match="cues cannot be read"):
        read_script(script.format("00:00:01.000 --> 00:00:02.000"))


@pytest.mark.parametrize("filler", ["\n", "<c> <c>\n"])
def test_a_cue_full_of_blank_lines_is_read_at_once(filler):
    [passage] = read_script(f"00:00:01,000 --> 00:00:02,000\nYes,\n{filler * 200_000}no.")
    assert passage.text == "Yes, no."


def test_the_route_times_a_script_in_its_own_words(server):
    script = " ".join(SPOKEN).replace("brother", "brötha").upper()
    body = server.post(
        wav(talk(SPOKEN)), "alignments", text=script, response_format="verbose_json"
    ).json()
    assert body["text"] == script and "warnings" not in body
    assert [segment["start"] for segment in body["segments"]] == pytest.approx(STARTS, abs=0.2)
    assert server.post(wav(say(SPOKEN[0])), "alignments").json()["error"]["param"] == "text"


def test_subtitles_keep_their_cues_and_get_new_times(server):
    files = {"file": wav(talk(SPOKEN)), "text": SRT.replace("\n", "\r\n").encode("utf-16")}
    text = server.http.post(
        "/v1/audio/alignments", files=files, data={"response_format": "srt"}
    ).text
    assert all(f"\n{cue}\n\n" in text for cue in CUES)
    assert [start for start, _, _ in parse_subtitles(text)] == pytest.approx(STARTS, abs=0.2)


@pytest.mark.model
def test_the_command(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(talk(SPOKEN)))
    (tmp_path / "a.txt").write_text("\n".join([*SPOKEN[:2], SENTENCES[9], *SPOKEN[2:]]))
    flags = ["--model", MODEL, "--engine", "transformers", "-o", ".", "-f", "vtt,json"]
    result = run("align", "a.wav", "a.txt", *flags, cwd=tmp_path)
    assert result.returncode == 0 and "no speech was heard" in result.stderr
    assert "The farmer" in (tmp_path / "a.wav.vtt").read_text()
    assert "--overwrite" in run("align", "a.wav", "a.txt", *flags, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    "times", ["00:00:03 --> 00:00:05", "0:03,1 -> 0:01,2", "00:00:00,000 --> 00:00:00,000"]
)
@pytest.mark.parametrize("head", ["", "WEBVTT\n\n"])
def test_a_cue_is_read_whatever_its_times(head, times):
    script = read_script(head + "".join(f"{n}\n{times}\nYes.\n\n" for n in (1, 2)))
    assert [passage.text for passage in script] == ["Yes.", "Yes."]


def test_a_long_skipped_part_delays_no_cue():
    script = " ".join([SENTENCES[0], *SENTENCES[4:] * 3, SENTENCES[1]])
    result = aligned(transcript(" ".join(SENTENCES[:2])), read_script(script))
    last = cues(result, CueLimits())[-1]
    assert last.lines[0].startswith("My brother") and last.start < samples(3.2) < last.end


def test_a_script_of_signs_is_read_at_once():
    assert split_words("-" * 100_000) == ["-" * 100_000]


@pytest.mark.parametrize("number", ["", "2\n", "2\n\n"])
def test_a_figure_that_ends_a_cue_is_not_taken_for_the_next_cue_s_number(number):
    times = "00:00:01,000 --> 00:00:02,000"
    script = f"{times}\nIt was in\n1984\n\n{number}{times}\nThe end"
    assert [passage.text for passage in read_script(script)] == ["It was in 1984", "The end"]


POLISH = "Wczoraj byłam w mieście, są piękne ogrody."


@pytest.mark.parametrize("filename", ["a.sbv", None])
def test_the_route_answers_in_the_script_s_format_from_any_code_page(stand_in, filename):
    audio = wav(say(SPOKEN[0]))
    script = f"0:00:09.000,0:00:10.000\n{stand_in.transcribe(audio).text}\n{POLISH}\n"
    files = {"file": audio, "text": (filename, script.encode("cp1250"))}
    answer = stand_in.http.post(
        "/v1/audio/alignments", files=files, data={"response_format": "sbv"}
    )
    assert answer.text.startswith("0:00:00.") and answer.text.endswith(f"\n{POLISH}\n")


def test_the_route_names_what_it_cannot_read_or_write(stand_in):
    def message(script, **fields):
        files = {"file": wav(say(SPOKEN[0])), "text": script}
        answer = stand_in.http.post("/v1/audio/alignments", files=files, data=fields)
        assert answer.status_code == 400
        return answer.json()["error"]["message"]

    with zipfile.ZipFile(document := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "<p>Hello there.</p>" * 20)
    assert "wordprocessingml" in message(document.getvalue())
    assert "PDF" in message(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3").upper()
    assert "is ASS" in message(b"Hello.", response_format="ass")
    assert "sbv" in message(b"Hello.", response_format="ttml")


def test_the_command_answers_in_the_script_s_format(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(say(SPOKEN[0])))
    (tmp_path / "a.ass").write_text(
        f"Dialogue: 0,0:00:09.00,0:00:10.00,A,,0,0,0,,{POLISH}", "cp1250"
    )
    flags = ["--model", another(tmp_path / "model", [POLISH]), "-o", ".", "-f", "ass,srt"]
    result = run("align", "a.wav", "a.ass", *flags, cwd=tmp_path, command=STAND_IN_COMMAND)
    assert result.returncode == 0, result.stderr
    written = (tmp_path / "a.wav.ass").read_text()
    assert written.startswith("Dialogue: 0,0:00:00.") and written.endswith(f",A,,0,0,0,,{POLISH}")
