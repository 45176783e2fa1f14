import json
import os

import pytest

from tests.support.media import wav
from tests.support.server import STAND_IN_COMMAND, run, started_stand_in, wait_for
from tests.support.speech import silence
from tests.support.stand_in import FOLDER

SPEAKERS = "/v1/audio/speakers"


def speakers_in(answer):
    return list(dict.fromkeys(segment["speaker"] for segment in answer.json()["segments"]))


def test_a_remembered_voice_names_its_key_s_recordings_until_it_is_erased(
    meeting, samples, campplus, tmp_path
):
    flags, asked = ["--speaker-model", campplus], {"response_format": "diarized_json"}
    variables = {"ASR_API_KEYS": "ana: a, bob: b", "ASR_DATA_DIR": str(tmp_path)}
    with started_stand_in(*flags, variables=variables) as server:
        http, bob = server.wait_until_ready("a").http, {"Authorization": "Bearer b"}
        voice = http.post(SPEAKERS, data={"name": "Linda"}, files={"file": samples["Linda"]}).json()
        for name, sample in ((" ", samples["John"]), ("X", b"words"), ("X", wav(silence(9)))):
            refused = http.post(SPEAKERS, data={"name": name}, files={"file": sample})
            assert refused.status_code == 400
        assert http.get(SPEAKERS, headers=bob).json()["data"] == []
        assert http.delete(f"{SPEAKERS}/{voice['id']}", headers=bob).status_code == 404
        assert speakers_in(server.post(meeting, headers=bob, **asked)) == ["A", "B", "C"]
        heard = http.post("/v1/audio/turns", files={"file": meeting}).json()
        assert {turn["speaker"] for turn in heard["turns"]} == {"A", "Linda", "C"}
        assert heard["named"] == ["Linda"]
        assert heard["duration"] == pytest.approx(len(meeting) / 32_000, abs=0.01)
        counted = f'asr_key_audio_seconds_total{{key_name="ana"}} {heard["duration"]}'
        wait_for(lambda: counted in http.get("/metrics").text)
        unknown = http.post("/v1/audio/turns", files={"file": meeting}, headers=bob)
        assert unknown.status_code == 400 and "no voice to look for" in unknown.text
    variables["ASR_API_KEYS"] = "renamed: a"
    with started_stand_in(*flags, variables=variables) as server:
        http = server.wait_until_ready("a").http
        job = server.ended(server.submit(meeting, **asked))["id"]
        assert speakers_in(server.content(job)) == ["A", "Linda", "C"]
        http.patch(f"/v1/audio/jobs/{job}/content", json={"revision": 0, "speakers": {"A": "Jo"}})
        assert http.post(SPEAKERS, json={"name": "Jo", "job": job}).status_code == 201
        alone = server.post(samples["John"], **asked)
        assert speakers_in(alone) == ["Jo"] and "Linda" not in alone.text
        for voice in http.get(SPEAKERS).json()["data"]:
            http.delete(f"{SPEAKERS}/{voice['id']}").raise_for_status()
        assert speakers_in(server.post(meeting, **asked)) == ["A", "B", "C"]
        assert not any(b"WAVEfmt" in file.read_bytes() for file in tmp_path.glob("jobs.sqlite*"))


@pytest.fixture
def filed(meeting, tmp_path):
    """The meeting as an old file, and an empty folder for samples."""
    (file := tmp_path / "meeting.wav").write_bytes(meeting)
    os.utime(file, (1e9, 1e9))
    (voices := tmp_path / "voices").mkdir()
    return file, voices


@pytest.fixture(params=["local", "on a server"])
def backend(request, campplus):
    """The flags that say what transcribes."""
    if request.param == "local":
        yield ["--model", FOLDER, "--speaker-model", campplus]
        return
    with started_stand_in("--speaker-model", campplus) as server:
        yield ["--server", server.wait_until_ready().url]


@pytest.mark.slow
def test_a_new_sample_names_an_archive_again_with_no_transcription(
    filed, samples, backend, tmp_path
):
    file, voices = filed
    flags = [file, "-o", tmp_path / "out", "-f", "json,txt", "--diarize", *backend]

    def result(expected, *more):
        assert expected in run("transcribe", *flags, *more, command=STAND_IN_COMMAND).stderr
        segments = json.loads((tmp_path / "out/meeting.wav.json").read_text())["segments"]
        return [s["text"] for s in segments], list(dict.fromkeys(s["speaker"] for s in segments))

    text, _ = result("1 transcribed")
    known, anew = ["--known-speakers", voices], "0 transcribed, 1 with their speakers named anew"
    (voices / "Linda.wav").write_bytes(samples["Linda"])
    assert result(anew, *known) == (text, ["A", "Linda", "C"])
    (voices / "Linda.wav").unlink(), (voices / "Jo.wav").write_bytes(samples["John"])
    assert result(anew, *known) == result("1 already done", *known) == (text, ["Jo", "B", "C"])
    assert (tmp_path / "out/meeting.wav.txt").read_text().startswith("Jo: ")


@pytest.mark.slow
def test_a_remembered_name_that_looks_like_a_letter_is_given_with_a_new_sample(
    filed, samples, campplus, tmp_path
):
    file, voices = filed
    (voices / "Linda.wav").write_bytes(samples["Linda"])
    with started_stand_in("--speaker-model", campplus) as server:
        flags = [file, "-o", tmp_path, "-f", "json", "--diarize"]
        flags += ["--server", server.wait_until_ready().url]
        assert "1 transcribed" in run("transcribe", *flags).stderr
        server.http.post(SPEAKERS, data={"name": "J"}, files={"file": samples["John"]})
        assert "named anew" in run("transcribe", *flags, "--known-speakers", voices).stderr
    segments = json.loads((tmp_path / "meeting.wav.json").read_text())["segments"]
    assert list(dict.fromkeys(s["speaker"] for s in segments)) == ["J", "Linda", "C"]
