import ast
import io
import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from starlette.datastructures import FormData

import asr_server
from asr_server.batch.recipe import Identity, recipe
from asr_server.cli.main import build_parser
from asr_server.jobs.job import Order, Submission
from asr_server.keyring import Caller
from asr_server.options import Preset
from asr_server.python_api import keywords, results
from asr_server.server.forms import Asked, read_fields
from asr_server.settings import Settings
from tests.released import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
DIGESTS = list(map(json.loads, Path(__file__).with_name("digests.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize(
    ("kind", "present"),
    [
        ("flags", surface.flags(build_parser())),
        ("settings", surface.fields(Settings)),
        ("presets", surface.fields(Preset)),
    ],
)
def test_flags_and_settings_remain(kind, present):
    assert set(RELEASED[kind]) - present == set()


def test_routes_fields_and_metrics_remain(server):
    openapi = server.http.get("/openapi.json").json()
    assert set(RELEASED["http"]) - surface.http(openapi) == set()
    assert set(RELEASED["metrics"]) - surface.metrics(server.http.get("/metrics").text) == set()


def test_the_python_names_remain():
    types = (asr_server.Result, asr_server.Segment, asr_server.Word)
    present = {*asr_server.__all__, *(f"transcribe {name}" for name in keywords.OPTIONS)}
    present |= {f"{kind.__name__}.{name}" for kind in types for name in kind.__annotations__}
    assert set(RELEASED["python"]) - present - {f"render {n}" for n in results.LAYOUT} == set()


@pytest.mark.parametrize("released", DIGESTS, ids=lambda released: str(released["fields"])[:60])
def test_finished_work_is_recognised_by_its_digests(released):
    """Another recipe would transcribe a file again, and another fingerprint refuse a job."""
    parts = [(k, v if isinstance(v, str) else json.dumps(v)) for k, v in released["fields"].items()]
    asked, task = Asked.parse(read_fields(FormData(parts))), dict(parts).get("task", "transcribe")
    model = Identity("revision", speaker_model="campplus")
    assert recipe(model, asked.call(task)[0].resolved()).digest == released["recipe"]
    order = Order(replace(asked.options, task=task), asked.layout, "", [], {}, None, keep=False)
    submission = Submission(Caller(), io.BytesIO(b"audio"), "a", order, "key")
    assert submission.fingerprint() == released["fingerprint"]


def test_the_ray_entry_point_remains():
    """Ray is an optional extra, so the module is read and not imported."""
    module = ast.parse(Path(find_spec("asr_server.cluster").origin).read_text())
    [build] = [node for node in module.body if getattr(node, "name", "") == "build"]
    assert [argument.arg for argument in build.args.args] == ["arguments"]
