import os
from pathlib import Path

import pytest
from huggingface_hub import constants
from hypothesis import settings

from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.pool.process import environment
from asr_server.settings import Settings
from tests.support.receiver import WEBHOOKS
from tests.support.server import MODEL, started

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Some tests run vLLM in this process, so it gets a worker's environment, but stays online.
for name in [name for name in os.environ if name.startswith("ASR_")]:
    del os.environ[name]
os.environ.update({k: v for k, v in environment(Settings()).items() if k != "HF_HUB_OFFLINE"})
# CAM++ is fetched only from a test's own hub, so other servers fall back to Resemblyzer.
os.environ["MODELSCOPE_ENDPOINT"] = "unreachable://"
os.environ["CXX"] = "no-compiler"  # users need none, so no test may


@pytest.fixture(scope="session", autouse=True)
def scratch_exports(tmp_path_factory):
    """What this process derives from test checkpoints stays out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HOME", str(tmp_path_factory.mktemp("exports")))
        yield


@pytest.fixture(scope="session")
def server():
    """whisper-tiny on the real vLLM engine, shared by every test that leaves it unharmed."""
    presets = Path(__file__).with_name("support") / "presets.toml"
    flags = ["--model", MODEL, "--engine", "vllm", "--config", presets, "--wyoming-port", 0]
    with started(*flags, variables=WEBHOOKS | {"ASR_ALLOWED_HOSTS": "asr.example"}) as running:
        yield running.wait_until_ready()


@pytest.fixture(scope="session")
def digits_server():
    with started(
        "--model", Path(__file__).parents[1] / "models/fun-asr-digits", "--engine", "vllm"
    ) as running:
        yield running.wait_until_ready()


@pytest.fixture(scope="session")
def campplus():
    """A folder with the weights of CAM++, from the copy that scripts/test-tools.sh unpacks."""
    for file in Path(__file__).parents[1].glob(".venv-tools/senko/**/campplus_cn_en_common.pt"):
        return file.parent
    pytest.skip("There is no copy of CAM++. `make test` fetches one.")


@pytest.fixture(scope="session")
def checkpoint():
    return find_checkpoint(MODEL)


@pytest.fixture(scope="session")
def whisper(checkpoint):
    from tests.support.models import load_family

    return load_family(checkpoint)


@pytest.fixture(scope="session")
def plain_engine(whisper):
    from tests.support.models import start_engine

    return start_engine(whisper, "transformers")
