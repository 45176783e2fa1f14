import shutil
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.support.media import wav
from tests.support.server import MODEL, has_ended, run, started, started_stand_in, wait_for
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
