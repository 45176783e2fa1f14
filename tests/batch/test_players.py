"""The names that Plex and Jellyfin read."""

from pathlib import Path

import pytest

from tests.batch.stand_in import files, make_record_older, recording

BESIDE = ["transcribe", "in", "--beside", "-f", "srt"]


@pytest.mark.parametrize(
    ("spoken", "flags", "tag"),
    [
        ("jw", [], "jv"),
        ("de", ["--language", "Javanese"], "jv"),
        ("zh", [], "zh"),
        ("zh", ["--language", "zh_hant"], "zh-TW"),
        ("zh", ["--language", "zh-Hant-HK"], "zh-HK"),
        ("zh", ["--languages", "zh-TW,en"], "zh-TW"),
        ("pt", [], "pt"),
        ("pt", ["--language", "pt-br"], "pt-BR"),
        ("pt", ["--language", "pt-br", "--translate"], "en"),
        ("en", ["--language", "en-US"], "en"),
    ],
)
def test_the_tag_that_is_written(command, spoken, flags, tag):
    recording("in/Film.mkv", f"{spoken} words")
    command(*BESIDE, *flags)
    assert set(files("in")) == {"Film.mkv", f"Film.{tag}.srt"}


def test_both_scripts_of_chinese_stay_done(command):
    recording("in/Film.mkv", "zh words")
    for language in ("zh", "zh-TW", "zh"):
        command(*BESIDE, "--language", language)
    assert not command.heard and len(files("in")) == 3


@pytest.mark.parametrize("is_renamed_by_hand", [False, True])
@pytest.mark.parametrize(("old", "new"), [("jw", "jv"), ("zh", "zh-TW"), ("pt", "pt-BR")])
def test_files_with_an_earlier_tag_are_renamed(command, old, new, is_renamed_by_hand):
    recording("in/Film.mkv")
    run = [*BESIDE, "-f", "json,txt", "--language", new]
    command(*run)
    Path(f"in/Film.{new}.txt").write_text("corrected")
    before = files("in")
    make_record_older("in", {f".{new}.": f".{old}."})
    if is_renamed_by_hand:
        for path in Path("in").glob(f"*.{old}.*"):
            path.rename(str(path).replace(f".{old}.", f".{new}."))
    else:
        assert f"Film.{old}.srt to Film.{new}.srt" in command(*run, "--dry-run")
        assert f"Film.{old}.srt" in files("in")
    printed = command(*run)
    assert "1 already done" in printed and ("Renamed" in printed) != is_renamed_by_hand
    assert "Renamed" not in command(*run) and not command.heard and files("in") == before


def test_a_rename_replaces_nothing(command):
    recording("in/Film.mkv", "jw words")
    command(*BESIDE)
    make_record_older("in", {".jv.": ".jw."})
    Path("in/Film.jv.srt").write_text("bought")
    before = files("in")
    assert "1 already done" in command(*BESIDE) and files("in") == before


@pytest.mark.parametrize(
    ("name", "wanted", "counts"),
    [
        ("Film.English - SDH.srt", "en", True),
        ("Film.English (CC).srt", "en", True),
        ("Film.English - Forced.srt", "en", False),
        ("Film.en-GB.srt", "en-US", True),
        ("Film.en.hi.srt", "hi", False),
        ("Film.hi.srt", "hi", True),
        ("Subs/Film.en.srt", "en", True),
        ("subtitles/film.eng.ass", "en", True),
        ("Subs/Other.en.srt", "en", False),
        ("Film.jv.srt", "jw", True),
        ("Film.pt.srt", "pt-BR", True),
        ("Film.pob.srt", "pt", True),
        ("Film.pt-PT.srt", "pt-BR", False),
        ("Film.zh-Hans.srt", "zh", True),
        ("Film.zh.srt", "zh-TW", False),
        ("Film.zh-TW.srt", "zh", False),
        ("Film.cht.srt", "zh-HK", True),
        ("Film.Chinese (Traditional).srt", "zh-TW", True),
        ("Film.Traditional Chinese.srt", "zh-TW", True),
        ("Film.Simplified Chinese.srt", "zh", True),
    ],
)
def test_the_subtitles_that_count(command, name, wanted, counts):
    recording("in/Film.mkv"), recording(f"in/{name}", "bought")
    command(*BESIDE, "--skip-subtitled", "--language", wanted)
    assert bool(command.heard) != counts


def test_a_film_in_a_new_container_takes_the_name_and_nothing_is_lost(command):
    old = recording("in/Film.avi", "de alt")
    command(*BESIDE), command(*BESIDE, "--translate")
    before = files("in")
    old.rename("Film.avi"), recording("in/Film.mkv", "de neu")
    plan = command(*BESIDE, "--translate", "--dry-run")
    assert "Film.en.srt to Film~avi.en.srt" in plan and "Would replace" not in plan
    assert "Film.de.srt to Film~avi.de.srt" in command(*BESIDE)
    after = files("in")
    assert "neu" in after.pop("Film.de.srt") and after.pop("Film.mkv")
    assert after == {f"Film~avi.{tag}.srt": before[f"Film.{tag}.srt"] for tag in ("de", "en")}

    Path("Film.avi").rename("in/Old.avi")
    assert "2 already done" in command(*BESIDE)
    assert files("in")["Old.de.srt"] == before["Film.de.srt"]


def test_a_replaced_films_edited_subtitles_stay_where_they_are(command):
    old = recording("in/Film.avi", "de alt")
    command(*BESIDE)
    Path("in/Film.de.srt").write_text("corrected")
    old.unlink(), recording("in/Film.mkv", "de neu")
    assert "Film.de.srt was edited" in command(*BESIDE, status=1)
    assert files("in") == {"Film.mkv": "de neu", "Film.de.srt": "corrected"}
