"""The light build, installed from its wheel into an environment of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from asr_server.catalogue import GRANITE, PARAKEET
from tests.conformer.test_served import DUTCH, TURKISH, WITH_TINY
from tests.support.live import connected, deltas, manual_turn
from tests.support.media import wav
from tests.support.published import published
from tests.support.server import run, started
from tests.support.speech import SENTENCES, conversation, errors, join, say, say_in, silence

pytestmark = pytest.mark.model

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
APART = {"PYTHONPATH": ""}  # from the checkout
REMEDY = "pip install ."


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    published(GRANITE), published(PARAKEET)
    folder = tmp_path_factory.mktemp("light")
    for arguments in (
        ["build", "--wheel", ROOT / "light", "--out-dir", folder / "wheels"],
        ["venv", "--python", sys.executable, folder / "venv"],
    ):
        subprocess.run([UV, "--quiet", *arguments], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", folder / "venv"]
    pins = ["--constraint", ROOT / "requirements/light.txt"]
    subprocess.run([*install, *pins, *folder.glob("wheels/*.whl")], check=True)
    return folder / "venv"


@pytest.fixture(scope="module")
def light(venv, campplus):
    command = [venv / "bin/asr-server"]
    with started("--speaker-model", campplus, command=command, variables=APART) as running:
        yield running.wait_until_ready()


@pytest.fixture
def command(venv, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(say(SENTENCES[0])))
    how = {"command": [venv / "bin/asr-server"], "variables": APART, "cwd": tmp_path}
    return lambda *arguments: run(*arguments, **how)


def test_it_is_small_and_has_no_torch(venv):
    names = [path.name for path in venv.glob("lib/*/site-packages/*")]
    assert not [name for name in names if name.startswith(("torch", "vllm", "nvidia", "triton"))]
    assert sum(path.lstat().st_size for path in venv.rglob("*")) < 800e6


def test_it_serves_the_page_jobs_and_speakers(light):
    assert light.http.get("/").is_success and light.http.get("/health").is_success
    turns = list(zip(["John", "Linda", "John", "Linda"], SENTENCES, strict=False))
    job = light.submit(wav(conversation(turns)), diarize="true")
    assert light.ended(job)["status"] == "completed"
    segments = light.content(job, response_format="diarized_json").json()["segments"]
    assert [segment["speaker"] for segment in segments] == list("ABAB")
    assert errors(SENTENCES[:4], " ".join(segment["text"] for segment in segments)) <= 1


def test_it_transcribes_live(light):
    with connected(light, turn_detection=None) as connection:
        events = manual_turn(connection, say(SENTENCES[0]))
    assert errors(SENTENCES[0], deltas(events)) == 0


def test_it_finds_the_second_model_s_language(light):
    answer = light.post(wav(say_in("nl", DUTCH))).json()
    assert (answer["model"], answer["languages"]) == (PARAKEET, [{"code": "nl"}])


@pytest.mark.parametrize(
    "fields", [{}, {"language": "tr"}, {"route": "translations"}, {"model": "small"}]
)
def test_what_needs_whisper_is_refused_with_the_remedy(light, fields):
    answer = light.post(wav(say_in("tr", TURKISH)), **fields)
    assert answer.is_client_error and REMEDY in answer.json()["error"]["message"]


def test_bazarr_is_not_told_that_a_foreign_film_is_silent(light):
    files = {"audio_file": wav(say_in("tr", TURKISH))}
    answer = light.http.post("/detect-language", files=files)
    assert answer.is_client_error and REMEDY in answer.text


def test_the_full_build_fills_in_what_the_light_one_left_out(command, tmp_path):
    mixed = join(say(SENTENCES[0]), silence(9), say_in("tr", TURKISH))
    (tmp_path / "mixed.wav").write_bytes(wav(mixed))
    arguments = ["transcribe", "mixed.wav", "-o", "out"]
    assert "left out" in command(*arguments).stderr
    assert (tmp_path / "out/mixed.wav.txt").read_text().strip() == SENTENCES[0]
    assert "1 already done" in command(*arguments).stderr
    assert "1 transcribed" in run(*arguments, cwd=tmp_path, command=WITH_TINY).stderr
    assert len((tmp_path / "out/mixed.wav.txt").read_text()) > len(SENTENCES[0]) + 30


def test_the_commands(command, tmp_path):
    (tmp_path / "script.txt").write_text(SENTENCES[0])
    assert command("transcribe", "a.wav", "-o", "a.json").returncode == 0
    assert json.loads((tmp_path / "a.json").read_text())["text"] == SENTENCES[0]
    assert "-->" in command("align", "a.wav", "script.txt").stdout
    assert "light" in command("doctor").stdout and REMEDY in command("models").stdout
    for flags in (["--model", "tiny"], ["--device", "cuda"], ["--translate"], ["--engine", "vllm"]):
        refused = command("transcribe", "a.wav", *flags)
        assert refused.returncode and REMEDY in refused.stderr, refused.stderr


def test_python(venv, command, tmp_path):
    script = "import asr_server; print(asr_server.load().transcribe('a.wav').text)"
    how = {"cwd": tmp_path, "env": os.environ | APART, "text": True}
    assert (
        subprocess.check_output([venv / "bin/python", "-c", script], **how) == f"{SENTENCES[0]}\n"
    )
