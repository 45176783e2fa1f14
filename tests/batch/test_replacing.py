"""What a run may replace, and that it says so."""

import json
from pathlib import Path

import pytest

from tests.batch.stand_in import DEAF, files, make_record_older, recording

OUT = ["transcribe", "in", "-o", "out"]
BESIDE = ["transcribe", "in", "--beside", "-f", "srt"]
ALIGN = ["align", "in/a.wav", "script.txt", "-o", "out"]


@pytest.fixture(autouse=True)
def german(command):
    recording("in/a.wav")
    Path("script.txt").write_text("Guten Morgen!")


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("formats", ["txt", "srt,jsonl"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([], ["--translate"]),
        (["--translate"], []),
        ([], ["--language", "nl"]),
        (["--language", "nl"], []),
        (["--language", "zh"], ["--language", "zh-TW"]),
        (["--language", "zh-TW"], ["--language", "zh"]),
        ([], DEAF),
    ],
)
def test_another_kind_of_text_needs_overwrite(command, first, second, formats, is_older):
    run = [*OUT, "-f", formats]
    command(*run, *first)
    if is_older:
        make_record_older("out")
    before = files("out")
    assert "--overwrite" in command(*run, *second, status=1) and files("out") == before
    assert "1 already done" in command(*run, *first)
    assert "Would replace out/a.wav." in command(*run, *second, "--overwrite", "--dry-run")
    assert "Replaced out/a.wav." in command(*run, *second, "--overwrite")
    assert all(text != before[name] for name, text in files("out").items())


@pytest.mark.parametrize("flags", [["--translate"], ["--language", "nl"]])
def test_it_is_refused_before_any_work_even_if_the_recording_has_changed(command, flags):
    command(*OUT)
    recording("in/a.wav", "de guten Morgen\n")
    assert command(*OUT, *flags, "--dry-run").startswith("fail")
    command(*OUT, *flags, status=1)
    assert not command.heard


def test_a_row_is_kept_where_it_is_the_last_copy(command):
    command(*OUT, "-f", "jsonl")
    Path("out/a.wav.json").unlink()
    before = files("out")
    for flags in (["--translate"], DEAF):
        assert "the row for a.wav" in command(*OUT, "-f", "jsonl", *flags, status=1)
        assert files("out") == before
    assert "Replaced the row for a.wav" in command(*OUT, "-f", "jsonl", "--prompt", "Hallo")


def test_replacing_an_edited_rows_file_is_announced(command):
    run = [*OUT, "-f", "jsonl", "--overwrite"]
    assert "Replaced" not in command(*run) + command(*run)
    Path("out/transcripts.jsonl").write_text("mine")
    assert "Would replace out/transcripts.jsonl" in command(*run, "--dry-run")
    assert "Replaced out/transcripts.jsonl" in command(*run)


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize(
    ("run", "file"), [([*OUT, "-f", "srt,json"], "out/a.wav.srt"), (BESIDE, "in/a.de.srt")]
)
@pytest.mark.parametrize(
    "flags", [["--prompt", "Hallo"], ["--language", "de"], ["--max-line-width", "10"], None]
)
def test_any_other_replacement_is_announced(command, run, file, flags, is_older):
    assert "Would" not in command(*run, "--dry-run") and "Replaced" not in command(*run)
    if is_older:
        make_record_older(Path(file).parent)
    if flags is None:
        recording("in/a.wav", "de gute Nacht")
    [planned] = [c for c in command(*run, *flags or (), "--dry-run").split("\t") if f"{file}." in c]
    assert planned.startswith("Would replace ")
    assert planned.split("\n")[0].replace("Would replace", "Replaced") in command(
        *run, *flags or ()
    )


def test_the_earlier_command_completes_an_older_record(command):
    command(*OUT)
    make_record_older("out")
    assert "earlier release" in command(*OUT, "--prompt", "Hallo", status=1)
    assert "1 already done" in command(*OUT)
    assert "Replaced" in command(*OUT, "--prompt", "Hallo")


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("language", [[], ["--language", "de"]])
def test_finding_no_speech_in_an_unchanged_film_keeps_its_subtitles(command, language, is_older):
    command(*BESIDE, *language)
    if is_older:
        make_record_older("in")
    before = files("in")
    assert "no speech" in command(*BESIDE, *language, *DEAF, status=1) and files("in") == before
    assert "1 already done" in command(*BESIDE, *language)
    assert "Removed " in command(*BESIDE, *language, *DEAF, "--overwrite")
    assert list(files("in")) == ["a.wav"]


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize(
    ("spoken", "first", "second"),
    [("en", [], ["--translate"]), ("de", ["--translate"], ["--language", "en"])],
)
def test_a_transcript_and_a_translation_can_have_one_name(command, spoken, first, second, is_older):
    recording("in/a.wav", f"{spoken} hello")
    command(*BESIDE, *first)
    if is_older:
        make_record_older("in")
    before = files("in")
    assert "a.en.srt holds a trans" in command(*BESIDE, *second, status=1)
    assert "1 with subtitles already" in command(*BESIDE, *second, "--skip-subtitled")
    assert files("in") == before and not command.heard


def test_a_translation_goes_beside_a_transcript(command):
    printed = command(*BESIDE) + command(*BESIDE, "--translate") + command(*BESIDE)
    assert "Replaced" not in printed and not command.heard
    assert sorted(files("in")) == ["a.de.srt", "a.en.srt", "a.wav"]


def test_corrections_are_kept_though_another_language_was_made_since(command):
    command(*BESIDE, "-f", "json")
    result = Path("in/a.de.json")
    result.write_text(result.read_text().replace('"guten Morgen', '"gute Nacht'))
    command(*BESIDE), command(*BESIDE, "--translate")
    assert "your corrections" in command(*BESIDE, "--prompt", "Hallo", status=1)
    assert "Nacht" in Path("in/a.de.srt").read_text()


def test_align_replaces_only_the_models_own_text_of_the_same_recording(command):
    command(*OUT, "-f", "srt,json")
    before = files("out")
    recording("other/a.wav", "de guten Morgen allerseits")
    other = ["align", "other/a.wav", *ALIGN[2:]]
    assert "belongs to another recording" in command(*other, status=2)
    assert "Dutch" in command(*ALIGN, "--language", "nl", status=2)
    assert files("out") == before and not command.heard
    assert "Replaced out/a.wav.srt" in command(*ALIGN)
    assert "is there already" in command(*ALIGN, status=2)
    assert "Replaced out/a.wav.srt" in command(*other, "--overwrite", "--max-line-width", "8")


def test_align_keeps_a_translation(command):
    command(*OUT, "-f", "srt", "--translate")
    assert "holds a translation" in command(*ALIGN, status=2)


def test_align_and_render_keep_corrections(command):
    command(*OUT, "-f", "srt,json")
    body = json.loads(original := Path("out/a.wav.json").read_text())
    body["segments"][0]["text"] = "Guten Morgen, Anna."
    Path("out/a.wav.json").write_text(json.dumps(body))
    assert "Replaced out/a.wav.srt" in command(*OUT, "-f", "srt,json")
    assert "your corrections" in command(*ALIGN, status=2)
    Path("out/a.wav.json").write_text(original)
    assert "your corrections" in command("render", "out", "-o", "out", "-f", "srt", status=1)
    assert "Anna" in Path("out/a.wav.srt").read_text()


def test_render_replaces_only_what_was_made_from_the_same_result(command):
    command(*OUT, "-f", "srt,json")
    recording("other/a.wav", "de gute Nacht")
    command("transcribe", "other", "-o", "second", "-f", "json")
    before = files("out")
    assert "--overwrite" in command("render", "second", "-o", "out", "-f", "srt", status=1)
    assert files("out") == before
    narrow = ["-o", "out", "-f", "srt", "--max-line-width", "10"]
    assert "Replaced out/a.wav.srt" in command("render", "out", *narrow)
    assert command("render", "out", *narrow) == ""
