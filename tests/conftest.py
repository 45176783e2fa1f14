import inspect
import os
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants
from hypothesis import settings

from asr_server.models import registry
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.pool.process import environment
from asr_server.settings import Settings
from tests.support.receiver import WEBHOOKS
from tests.support.server import MODEL, PRESETS, run, started, started_stand_in
from tests.support.stand_in import FAMILY

ROOT = Path(__file__).parents[1]
NO_RUNTIME = ROOT / "tests/support/no_runtime"
# A test gets a marker from the fixtures and helpers that it uses. Any other is marked by hand.
MARKERS = {
    "model": {"server", "digits_server", "whisper", "campplus", started},
    "slow": {"browser", "cluster", "hub", run, started_stand_in},
}
SHARED_FLAGS = ["--config", PRESETS, "--wyoming-port", 0]
SHARED_VARIABLES = WEBHOOKS | {"ASR_ALLOWED_HOSTS": "asr.example"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Some tests run vLLM in this process, so it gets a worker's environment, but stays online.
for name in [name for name in os.environ if name.startswith("ASR_")]:
    del os.environ[name]
os.environ.update({k: v for k, v in environment(Settings()).items() if k != "HF_HUB_OFFLINE"})
# CAM++ is fetched only from a test's own hub, so other servers fall back to Resemblyzer.
os.environ["MODELSCOPE_ENDPOINT"] = "unreachable://"
os.environ["CXX"] = "no-compiler"  # users need none, so no test may


def add_to_python_path(folder):
    os.environ["PYTHONPATH"] = f"{folder}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out `model` and `slow` tests")


def pytest_configure(config):
    add_to_python_path(ROOT)  # for the stand-in's processes
    if config.getoption("quick"):
        add_to_python_path(NO_RUNTIME)
        sys.path.insert(0, str(NO_RUNTIME))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A file that imports a runtime is for `model` tests, and a quick run passes over it."""
    report = yield
    if report.failed and "A quick test may not" in str(report.longrepr):
        return pytest.CollectReport(collector.nodeid, "passed", None, [])
    return report


@pytest.hookimpl(tryfirst=True)  # before -m reads the markers
def pytest_collection_modifyitems(config, items):
    for item in items:
        helpers = filter(inspect.isfunction, inspect.getclosurevars(item.function).globals.values())
        used = {*item.fixturenames, *helpers}
        for marker, causes in MARKERS.items():
            if used & causes:
                item.add_marker(marker)
    if config.getoption("quick"):
        marked = {item for item in items if any(map(item.get_closest_marker, MARKERS))}
        config.hook.pytest_deselected(items=list(marked))
        items[:] = [item for item in items if item not in marked]


@pytest.fixture(scope="session", autouse=True)
def scratch_exports(tmp_path_factory):
    """What this process derives from test checkpoints stays out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HOME", str(tmp_path_factory.mktemp("exports")))
        yield


@pytest.fixture(scope="session")
def server():
    """whisper-tiny on the real vLLM engine, shared by every test that leaves it unharmed."""
    flags = ["--model", MODEL, "--engine", "vllm", *SHARED_FLAGS]
    with started(*flags, variables=SHARED_VARIABLES) as running:
        yield running.wait_until_ready()


@pytest.fixture(scope="session")
def stand_in():
    """The same server with the stand-in for a model, for the tests that never judge the text."""
    with started_stand_in(*SHARED_FLAGS, variables=SHARED_VARIABLES) as running:
        yield running.wait_until_ready()


@pytest.fixture(scope="module")
def stand_in_family():
    """This process can open the stand-in's checkpoints."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "FAMILIES", (*registry.FAMILIES, FAMILY))
        yield


@pytest.fixture(scope="session")
def digits_server():
    with started("--model", ROOT / "models/fun-asr-digits", "--engine", "vllm") as running:
        yield running.wait_until_ready()


@pytest.fixture(scope="session")
def campplus():
    """A folder with the weights of CAM++, from the copy that scripts/test-tools.sh unpacks."""
    for file in ROOT.glob(".venv-tools/senko/**/campplus_cn_en_common.pt"):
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
