import json

from tests.support.server import MODEL, run


def test_a_folder_of_samples_names_the_speakers_and_is_part_of_the_recipe(
    server, meeting, samples, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "meeting.wav").write_bytes(meeting)
    (voices := tmp_path / "voices").mkdir()
    (voices / "John *Smith*.wav").write_bytes(samples["John"])
    (voices / "notes.txt").write_text("Not a sample")
    command = ["transcribe", "meeting.wav", "-o", "out", "-f", "md,tsv,json"]
    command += ["--known-speakers", voices, "--server", server.url]

    assert "1 transcribed" in run(*command).stderr
    first, second, *_ = (tmp_path / "out/meeting.wav.md").read_text().split("\n\n")
    assert first.startswith(r"**John \*Smith\*** (0:00:00) The garden") and second[:5] == "**B**"
    assert "\tJohn *Smith*\t" in (tmp_path / "out/meeting.wav.tsv").read_text()
    assert "1 already done" in run(*command).stderr

    (voices / "John *Smith*.wav").write_bytes(samples["Linda"])
    assert "0 transcribed, 1 with their speakers named anew" in run(*command).stderr
    segments = json.loads((tmp_path / "out/meeting.wav.json").read_text())["segments"]
    assert [segment["speaker"] for segment in segments[:2]] == ["A", "John *Smith*"]

    (voices / "Ann.wav").write_bytes(b"")
    refused = run(*command)
    assert refused.returncode == 2 and "'Ann'" in refused.stderr


def test_a_local_run_uses_a_model_in_a_folder(meeting, campplus, tmp_path):
    (file := tmp_path / "meeting.wav").write_bytes(meeting)
    model = ["--model", MODEL, "--engine", "transformers", "--speaker-model", campplus]
    result = run("transcribe", file, "--diarize", *model)
    assert [line[0] for line in result.stdout.splitlines()] == list("ABACBCABCABC")
    assert "Resemblyzer" not in result.stderr
