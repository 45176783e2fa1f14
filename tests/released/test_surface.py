import ast
import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from asr_server.cli.main import build_parser
from asr_server.request import Preset
from asr_server.settings import Settings
from tests.released import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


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


def test_the_ray_entry_point_remains():
    """Ray is an optional extra, so the module is read and not imported."""
    module = ast.parse(Path(find_spec("asr_server.cluster").origin).read_text())
    [build] = [node for node in module.body if getattr(node, "name", "") == "build"]
    assert [argument.arg for argument in build.args.args] == ["arguments"]
