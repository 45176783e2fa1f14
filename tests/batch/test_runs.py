import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from asr_server.batch.files import digest_of
from asr_server.batch.recipe import Identity, recipe
from asr_server.batch.record import Entry, Output, Record
from asr_server.cli.main import main
from asr_server.options import Options
from tests.support.digits import FOLDER
from tests.support.media import parse_subtitles, wav
from tests.support.server import COMMAND, MODEL, PRESETS, run, wait_for
from tests.support.speech import SENTENCES, errors, say
from tests.support.stand_in import SLOW, another


def rewrite(path, sentence):
    Path(path).write_bytes(wav(say(sentence)))
    os.utime(path, (2e8, 2e8))


def texts(folder, pattern="*.txt"):
    return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob(pattern)}


def test_a_local_run_then_reruns_that_load_no_model(archive, batch, server):
    (archive / "bad.mp3").write_text("a text file")
    (archive / "._x.wav").write_text("macOS leaves these")
    (archive / "notes.md").write_text("not audio")
    local = ["transcribe", "in", "-o", "out", "--model", MODEL]
    result = run(*local, "-f", "txt,json", "-f", "jsonl", "--engine", "vllm")
    assert result.returncode == 1 and result.stdout == "" and "Traceback" not in result.stderr
    assert "in/bad.mp3: The file is not audio" in result.stderr.splitlines()[-1]
    assert "4 transcribed" in result.stderr and "1 hidden" in result.stderr
    found = texts("out")
    assert len({name.casefold() for name in found}) == 4
    assert (
        errors(SENTENCES[1], found["b/x.wav.txt"])
        == errors(SENTENCES[2], found["a/x.mp3.txt"])
        == 0
    )
    rows = Path("out/transcripts.jsonl").read_text()
    assert ["error" in json.loads(row) for row in rows.splitlines()] == [False] * 4 + [True]

    (archive / "bad.mp3").unlink()
    unloadable = ["--engine", "transformers", "--batch-size", "1", "--device", "cuda"]
    result = run(*local, "-f", "txt,srt,tsv,jsonl", "--max-line-width", "20", *unloadable)
    assert result.returncode == 0 and "4 remade" in result.stderr, result.stderr
    assert Path("out/transcripts.jsonl").read_text().splitlines() == rows.splitlines()[:4]
    assert (
        max(map(len, parse_subtitles(Path("out/b/x.wav.srt").read_text())[0][2].split("\n"))) <= 20
    )
    assert Path("out/b/x.wav.tsv").read_text().startswith("start\tend\ttext\n")
    assert "4 already done" in batch("in", "-o", "out", on=server).stderr  # it has the same model


def test_a_rerun_redoes_what_changed_and_nothing_else(archive, batch, text_of):
    batch("in", "-o", "out")
    before = texts("out")
    os.utime(archive / "a/x.mp3", (3e8, 3e8))
    assert "0 transcribed, 4 already done" in batch("in", "-o", "out").stderr

    status = (archive / "b/x.wav").stat()
    (archive / "b/x.wav").write_bytes(wav(say(SENTENCES[9])))
    os.utime(archive / "b/x.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/a/x.mp3.txt").write_text("")
    rewrite(archive / "a/X.wav", SENTENCES[8])  # sorts first, but came last
    plan = batch("in", "-o", "out", "--dry-run").stdout
    assert [line.split("\t")[0] for line in plan.splitlines()].count("transcribe") == 3
    assert "3 transcribed" in batch("in", "-o", "out").stderr
    after = texts("out")
    assert after.pop("b/x.wav.txt") == text_of("in/b/x.wav") != before["b/x.wav.txt"]
    assert after.pop("a/X.wav~3.txt") == text_of("in/a/X.wav")
    assert after == {name: text for name, text in before.items() if name != "b/x.wav.txt"}

    assert "transcribe 5" in batch("in", "-o", "out", "--language", "en", "--dry-run").stderr
    shutil.move("in", "moved")
    assert "5 already done" in batch("moved", "-o", "out").stderr


def test_other_peoples_files_and_edits_are_kept_unless_asked(archive, batch):
    Path("out/b").mkdir(parents=True)
    Path("out/b/x.wav.txt").write_text("mine")
    assert "--overwrite" in batch("in", "-o", "out", status=1).stderr
    Path("out/a/x.mp3.txt").write_text("corrected")
    assert "Kept out/a/x.mp3.txt" in batch("in", "-o", "out", status=1).stderr
    batch("in", "-o", "out", "--language", "en", status=1)
    assert {"mine", "corrected"} <= set(texts("out").values())
    batch("in", "-o", "out", "--overwrite")
    assert not {"mine", "corrected"} & set(texts("out").values())


def test_subtitles_beside_the_source(archive, batch):
    (archive / "b/x.en.srt").write_text("bought")
    batch("in", "--beside", "-f", "srt", status=1)
    assert sorted(texts("in/a", "*.srt")) == ["x.en.srt", "x.mp3.en.srt", "x.wav.en.srt"]
    assert (
        "0 transcribed, 3 already done, 1 failed"
        in batch("in", "--beside", "-f", "srt", status=1).stderr
    )
    assert (archive / "b/x.en.srt").read_text() == "bought"


def test_a_manifest_sets_options_by_row_and_is_scored(archive, batch, server):
    rows = ["Path;Language;Reference", f"a\\x.wav;English;{SENTENCES[0]}", "b/x.wav;;two words"]
    (archive / "list.csv").write_bytes("\r\n".join([*rows, "gone.wav;;"]).encode("utf-16"))
    for _ in range(2):  # the second time, from the saved text
        result = batch("in/list.csv", "-o", "out", status=1, on=server)
        assert "WER 0.00%\tin/a/x.wav" in result.stdout and "10 errors in 12" in result.stdout
        assert "gone.wav (in/list.csv, row 4)" in result.stderr


def test_standard_input_and_output(archive, batch, text_of):
    with open(archive / "a/x.mp3", "rb") as file:
        pipe = subprocess.Popen(["cat"], stdin=file, stdout=subprocess.PIPE)
        result = batch("-", "-f", "vtt", stdin=pipe.stdout)
    cues = " ".join(cue[2] for cue in parse_subtitles(result.stdout))
    assert cues.split() == text_of("in/a/x.mp3").split() != []
    lines = batch("in/b", "--language", "en", "in/a/x.mp3").stdout.splitlines()
    assert sorted(line.split("\t")[0] for line in lines) == ["in/a/x.mp3", "in/b/x.wav"]


def test_a_killed_run_loses_only_the_files_in_flight(archive, batch, stand_in):
    for number in range(12):
        shutil.copy2(archive / "b/x.wav", archive / f"{number}.wav")
    arguments = ["in", "-o", "out", "--keywords", SLOW]
    command = [*COMMAND, "transcribe", *arguments, "--server", stand_in.url, "--concurrency", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: len(texts("out")) >= 2)
            wait_for(lambda: stand_in.metric("asr_queue_depth"))
            process.send_signal(signal.SIGSTOP)
            second = run("transcribe", *arguments, "--server", stand_in.url)
        finally:
            process.kill()
    assert second.returncode == 2 and "Another run" in second.stderr
    assert 2 <= (finished := len(texts("out"))) < 16
    with open("out/.asr-server-record.jsonl", "a") as record:
        record.write('{"source": "cut o')
    assert f"{finished} already done" in batch(*arguments).stderr
    assert "16 already done" in batch(*arguments).stderr
    assert not texts("out", "*.part")


@pytest.mark.slow
def test_a_write_that_fails_leaves_no_half_file(archive, batch):
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    batch("in", "-o", "out", "-f", "json", status=1, preexec_fn=small_files_only)
    assert not texts("out", "*.json") and not texts("out", "*.part")
    assert "4 transcribed" in batch("in", "-o", "out", "-f", "json").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in", "-f", "doc"], "--format takes"),
        (["in", "-f", "srt"], "--output-dir"),
        (["in", "--language", "klingon"], "klingon"),
        (["in", "--max-line-width", "1"], "max_line_width"),
        (["in", "-o", "in/a/x.wav"], "Cannot write"),
    ],
)
def test_a_wrong_argument_fails_before_any_work(archive, batch, arguments, message):
    assert message in batch(*arguments, status=2).stderr


@pytest.mark.slow
def test_a_second_piped_recording_does_not_replace_the_first(archive, batch):
    for name in ("a/x.wav", "b/x.wav", "a/x.wav"):
        with open(archive / name, "rb") as file:
            batch("-", "-o", "out", stdin=file)
    assert sorted(texts("out")) == ["stdin.txt", "stdin~2.txt"]


def test_links_to_the_same_recordings_redo_nothing(archive, batch):
    batch("in", "-o", "out")
    (archive / "0-current").symlink_to("b")
    Path("alias").symlink_to("in")
    assert "0 transcribed, 4 already done" in batch("alias", "-o", "out").stderr


def test_two_languages_beside_one_source_both_stay_done(archive, batch):
    runs = [batch("in/b", "--beside", "--language", code) for code in ("en", "de", "en")]
    assert "1 already done" in runs[-1].stderr


def test_a_second_run_keeps_the_first_runs_rows(archive, batch, text_of):
    def rows():
        return list(map(json.loads, Path("out/transcripts.jsonl").read_text().splitlines()))

    batch("in/b", "-o", "out", "-f", "jsonl")
    [first] = rows()
    batch("in/a/x.mp3", "-o", "out", "-f", "jsonl")
    assert rows()[0] == first and rows()[1]["text"] == text_of("in/a/x.mp3").strip()
    rewrite(archive / "b/x.wav", SENTENCES[9])
    batch("in/b", "-o", "out", "-f", "jsonl")
    expected = [text_of(name).strip() for name in ("in/b/x.wav", "in/a/x.mp3")]
    assert [row["text"] for row in rows()] == expected and expected[0] != first["text"]
    (archive / "b/x.wav").write_bytes(b"damaged")
    os.utime(archive / "b/x.wav", (3e8, 3e8))
    batch("in/b", "-o", "out", "-f", "jsonl", status=1)
    assert rows()[0]["error"] and rows()[0]["text"] == expected[0]


def test_only_what_a_model_reads_decides_a_rerun(archive, stand_in_family, in_process, capsys):
    def action(model):
        assert main(["transcribe", "in/b", "-o", "out", "--model", model, "--dry-run"]) == 0
        return capsys.readouterr().out.split()[0]

    another(Path("model"))
    assert main(["transcribe", "in/b", "-o", "out", "--model", "model"]) == 0
    Path("model/README.md").write_text("Notes.")
    shutil.copytree("model", "copy", copy_function=shutil.copy)
    assert action("model") == action("copy") == "skip"
    Path("copy/generation_config.json").write_text('{"language": "en"}')
    assert action("copy") == "transcribe"


def test_a_record_with_a_folders_earlier_revision_is_current_and_gets_the_new_one(archive):
    shutil.copytree(FOLDER, "model")
    stamps = [
        (str(file), file.stat().st_size, file.stat().st_mtime_ns)
        for file in sorted(
            [*Path("model").resolve().glob("*"), *Path("model").resolve().glob("*/*")]
        )
        if file.is_file()
    ]
    earlier = "local-" + hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
    Path("out").mkdir()
    Path("out/x.wav.txt").write_text("")
    output = Output(file="x.wav.txt", sha256=digest_of("out/x.wav.txt"), style="")
    digests = {
        "sha256": digest_of("in/b/x.wav"),
        "recipe": recipe(Identity(earlier), Options()).digest,
    }
    Record("out").add(
        Entry(source="../in/b/x.wav", stem="x.wav", outputs={"txt": output}, **digests)
    )
    for _ in range(2):
        assert "1 already done" in run("transcribe", "in/b", "-o", "out", "--model", "model").stderr
        Path("model/README.md").write_text("Notes.")


def test_names_mean_the_same_with_and_without_a_server(archive, batch, server):
    for name in ("whisper-1", "whisper-tiny", "garden-centre"):
        arguments = ["in/b", "-o", f"out-{name}", "--model", name]
        batch(*arguments, on=server)
        local = run("transcribe", *arguments, "--config", PRESETS, variables={"ASR_MODEL": MODEL})
        assert "1 already done" in local.stderr


def test_a_result_from_a_server_is_stored_as_the_server_gave_it(archive, batch, server):
    stored = batch(
        "in/b/x.wav", "-f", "json", "--word-times", "--include", "logprobs", on=server
    ).stdout
    asked = {"timestamp_granularities": "word", "include": "logprobs"}
    clip = (archive / "b/x.wav").read_bytes()
    assert stored == server.post(clip, response_format="verbose_json", **asked).text


def test_only_a_change_of_quality_redoes_a_recording(batch, archive):
    def transcribed(*flags):
        return "1 transcribed" in batch("in/b", "-o", "out", *flags).stderr

    assert transcribed() and not transcribed("--quality", "balanced")
    assert transcribed("--quality", "accurate") and not transcribed("--quality", "accurate")
