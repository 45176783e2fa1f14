"""A media library, with subtitles beside its videos."""

import io
import os
import shutil
import threading
from pathlib import Path

import av
import pytest

from tests.support.media import wav
from tests.support.speech import SENTENCES, say, silence

COMMAND = ["films", "--beside", "-f", "srt"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(name, number=0, data=None):
    (path := Path("films", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data or wav(say(SENTENCES[number])))
    os.utime(path, (1e9, 1e9))
    return path


def subtitles():
    return sorted(str(path.relative_to("films")) for path in Path("films").rglob("*.srt"))


def with_track(language, title=""):
    made, srt = io.BytesIO(), b"1\n00:00:01,000 --> 00:00:02,000\nHello\n\n"
    sources = [av.open(io.BytesIO(wav(say(SENTENCES[0])))), av.open(io.BytesIO(srt), "r", "srt")]
    with av.open(made, "w", "matroska") as out:
        streams = [out.add_stream_from_template(source.streams[0]) for source in sources]
        streams[1].metadata.update(language=language, title=title)
        for source, stream in zip(sources, streams, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                out.mux(packet)
    return made.getvalue()


@pytest.mark.parametrize("language", [["--language", "en"], []])
def test_videos_with_subtitles_in_the_language_are_passed_over(batch, language):
    theirs = ["A.en.srt", "B.English.SDH.srt", "C.eng.forced.srt", "D.de.srt"]
    for name in theirs:
        film(f"{name[0]}.wav"), film(name, data=b"bought")
    film("E.mkv", data=with_track("eng")), film("F.mkv", data=with_track("ger"))
    assert "3 with subtitles already" in batch(*COMMAND, "--skip-subtitled", *language).stderr
    assert set(subtitles()) - set(theirs) == {"C.en.srt", "D.en.srt", "F.en.srt"}
    assert "0 transcribed" in batch(*COMMAND, "--skip-subtitled", *language).stderr
    assert Path("films/A.en.srt").read_text() == "bought"


def test_a_file_with_no_speech_gets_no_subtitle_and_is_tried_once(batch):
    film("A.wav")
    batch(*COMMAND, "--language", "en")
    film("A.wav", data=wav(silence(4)))
    assert "No speech" in batch(*COMMAND, "--language", "en").stderr and not subtitles()
    assert "0 transcribed, 1 already done" in batch(*COMMAND, "--language", "en").stderr


def test_patterns_exclude_files_and_folders(batch):
    for name in ("A.wav", "A-Sample.wav", "Extras/B.wav", "x/y/C.wav", "D [CAM].wav", "y/E.wav"):
        film(name)
    patterns = [f"--exclude={pattern}" for pattern in ("*sample*", "extras/", "x/y", "*[cam]*")]
    assert "4 excluded" in batch(*COMMAND, *patterns).stderr
    assert subtitles() == ["A.en.srt", "y/E.en.srt"]


@pytest.mark.slow
def test_a_growing_file_is_left_for_the_next_run(batch):
    path, done = film("A.wav"), threading.Event()

    def grow():
        while not done.wait(0.05):
            with path.open("ab") as file:
                file.write(bytes(2))

    (writer := threading.Thread(target=grow)).start()
    try:
        assert "1 still growing" in batch(*COMMAND).stderr and not subtitles()
    finally:
        done.set(), writer.join()
    assert "1 transcribed" in batch(*COMMAND).stderr


def test_renamed_and_moved_files_are_not_transcribed_again(batch, text_of):
    paths = [film(name, number) for number, name in enumerate(["A.wav", "old/B.wav", "C.wav"])]
    batch(*COMMAND), batch("films", "-o", "out")
    Path("films/A.en.srt").write_text("corrected")
    before = Path("films/old/B.en.srt").read_text()
    Path("films/new").mkdir()
    for path, name in zip(paths, ["A (1999).wav", "new/B.wav", "new/C2.wav"], strict=True):
        path.rename(f"films/{name}")
    shutil.move("films/C.en.srt", "films/new/C2.en.srt")
    assert "would copy 3" in batch(*COMMAND, "--dry-run").stderr and len(subtitles()) == 3
    for command in (COMMAND, ["films", "-o", "out"]):
        assert "0 transcribed, 3 already done" in batch(*command).stderr
    assert Path("films/A (1999).en.srt").read_text() == "corrected"
    assert Path("films/new/B.en.srt").read_text() == before
    assert Path("out/new/B.wav.txt").read_text() == text_of("films/new/B.wav")


@pytest.mark.parametrize(
    ("language", "title", "wanted", "counts"),
    [
        ("eng", "SDH", "en", True),
        ("eng", "Forced", "en", False),
        ("eng", "Signs & Songs", "en", False),
        ("chi", "Traditional", "zh-TW", True),
        ("chi", "繁體", "zh", False),
        ("chi", "", "zh-TW", False),
    ],
)
def test_a_tracks_title_says_what_it_holds(command, language, title, wanted, counts):
    film("A.mkv", data=with_track(language, title))
    plan = command("transcribe", *COMMAND, "--skip-subtitled", "--language", wanted, "--dry-run")
    assert plan.startswith("skip") == counts
