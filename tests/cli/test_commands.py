import re
import shutil
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from asr_server.cli.main import build_parser
from tests.support.media import wav
from tests.support.server import (
    MODEL,
    STAND_IN_COMMAND,
    has_ended,
    run,
    started,
    started_stand_in,
    wait_for,
)
from tests.support.speech import SENTENCES, errors, say
from tests.support.stand_in import another


@pytest.mark.model
def test_transcribe_prints_the_text_and_only_the_text(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(say(SENTENCES[0])))
    result = run("transcribe", "a.wav", "--model", MODEL, "--engine", "transformers", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert errors(SENTENCES[0], result.stdout) == 0 and result.stdout.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["transcribe", "absent.wav"], "absent.wav"),
        (["serve", "--port", "0", "--model", "./absent"], "neither a folder"),
        (["serve", "--port", "0", "--model", "."], "not a supported speech model"),
        (["serve", "--config", "absent.toml"], "absent.toml"),
        (["serve", "--port", "99999"], "--port"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(tmp_path, arguments, message):
    result = run(*arguments, cwd=tmp_path)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [["transcribe", "a.wav"], ["transcribe", ".", "-o", "out"], ["align", "a.wav", "a.txt"]],
)
@pytest.mark.parametrize("model", ["nobody/absent", "hangs"])
def test_a_file_that_is_not_audio_is_refused_before_any_model_is_fetched_or_loaded(
    tmp_path, arguments, model
):
    another(tmp_path / "hangs", hangs=True)
    for name in ("a.wav", "a.txt"):
        (tmp_path / name).write_text("This is no recording.")
    offline = {"variables": {"HF_HUB_OFFLINE": "1"}, "command": STAND_IN_COMMAND}
    result = run(*arguments, "--model", model, cwd=tmp_path, **offline)
    assert result.returncode == 1 and "audio" in result.stderr and "nobody" not in result.stderr


@pytest.mark.model
def test_one_short_file_starts_neither_vllm_nor_transformers(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(say(SENTENCES[0])))
    imports = {"PYTHONPROFILEIMPORTTIME": "1"}  # the worker's are in the verbose log
    result = run(
        "transcribe", tmp_path / "a.wav", "--model", "tiny", "--verbose", variables=imports
    )
    assert errors(SENTENCES[0], result.stdout) == 0
    imported = set(re.findall(r"\| +([\w.]+)\n", result.stderr))
    assert "torch" in imported and not imported & {"vllm", "transformers", "torch._dynamo"}


def test_the_help_opens_with_examples_that_parse(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["transcribe", "--help"])
    examples = re.findall(r"asr-server (transcribe [a-z].*?)  ", capsys.readouterr().out[:900])
    assert len([build_parser().parse_args(example.split()) for example in examples]) == 5


def test_a_port_in_use_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in run("serve", "--port", taken.getsockname()[1]).stderr


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
@pytest.mark.model
def test_a_missing_gpu_is_explained_and_leaves_no_process():
    with started("--model", MODEL, "--engine", "transformers", "--device", "cuda") as server:
        [worker] = wait_for(server.workers)
        assert server.process.wait(120) == 1
        assert "No usable NVIDIA GPU" in server.log and "Traceback" not in server.log
        assert has_ended(worker)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_start_up_leaves_no_process(number, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started_stand_in(model=another(tmp_path, hangs=True), port=port) as server:
        [worker] = wait_for(server.workers)
        assert httpx.get(f"http://127.0.0.1:{port}/health", timeout=60).status_code == 503
        server.process.send_signal(number)
        server.process.wait(60)
        wait_for(lambda: has_ended(worker), 60)
        assert "Traceback" not in server.log


@pytest.mark.slow
def test_the_front_process_loads_no_torch(checkpoint):
    script = (
        "import sys, asr_server.cli.serve, asr_server.cli.transcribe, asr_server.batch.local\n"
        "from asr_server.audio import vad; vad.session()\n"
        "from asr_server.models import registry\n"
        "from asr_server.models.checkpoints.find import find_checkpoint\n"
        f"registry.capabilities(find_checkpoint({MODEL!r}))\n"
        "print({'torch', 'vllm', 'transformers'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.model
def test_a_torchaudio_built_for_another_torch_still_gives_filterbanks():
    script = (
        "import torch\n"
        "def refuse(path): raise OSError('libc10_cuda.so')\n"
        "torch.ops.load_library = refuse\n"
        "from asr_server.models.tokens.layers import torchaudio_import\n"
        "native = torchaudio_import.load()\n"
        "from asr_server.models.fun_asr.features import features\n"
        "print(native, len(features(torch.ones(16_000))))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False 17\n"
