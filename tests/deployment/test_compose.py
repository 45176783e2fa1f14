import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from asr_server.cli.main import build_parser

DOCKER = Path(__file__).parents[2] / "docker"


def tool(name):
    """From the PATH, or from where scripts/test-tools.sh puts it."""
    places = f"{DOCKER.parent}/.venv-tools/bin:{os.environ['PATH']}"
    return shutil.which(name, path=places) or pytest.skip(f"{name} is not installed")


def services(*arguments):
    command = [tool("docker-compose"), "--profile", "*", *arguments, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=DOCKER))["services"]


def test_by_default_only_loopback_is_published():
    found = services("--env-file", ".env.example")
    assert {p["host_ip"] for s in found.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    assert build_parser().parse_args(found["batch"]["command"]).output_dir == "transcripts"


def test_the_example_settings_take_effect(tmp_path):
    example = re.sub("(?m)^#(?=ASR)", "", (DOCKER / ".env.example").read_text())
    (tmp_path / "env").write_text(f"{example}ASR_PORT=9\nASR_API_KEYS=k\n")
    server = services("--env-file", tmp_path / "env")["server"]
    assert (server["ports"][0]["published"], server["ports"][0]["target"]) == ("9", 8000)
    assert server["environment"]["ASR_MODEL"] == "openai/whisper-base"
    assert (server["environment"]["ASR_API_KEYS"], server["cpus"]) == ("k", 4)


def test_jobs_have_a_volume_and_wyoming_an_override():
    server = services("-f", "compose.yaml", "-f", "compose.wyoming.yaml")["server"]
    assert {port["target"] for port in server["ports"]} == {8000, 10300}
    assert ("volume", "/data") in [
        (volume["type"], volume["target"]) for volume in server["volumes"]
    ]


def test_the_recipe_for_home_assistant_opens_no_other_port(tmp_path):
    (tmp_path / "env").write_text("ASR_WYOMING_BIND=0.0.0.0\n")
    files = ["-f", "compose.yaml", "-f", "compose.wyoming.yaml", "--env-file", tmp_path / "env"]
    published = {port["target"]: port["host_ip"] for port in services(*files)["server"]["ports"]}
    assert published == {8000: "127.0.0.1", 10300: "0.0.0.0"}


def test_the_light_override():
    found = services("-f", "compose.yaml", "-f", "compose.light.yaml")
    for name in ("server", "batch"):
        assert found[name]["build"]["args"] == {"TARGET": "light"}
        assert found[name]["image"] == "asr-server:light"


def test_the_gpu_override():
    server = services("-f", "compose.yaml", "-f", "compose.gpu.yaml")["server"]
    assert server["build"]["args"] == {"TARGET": "cuda"}
    assert server["environment"]["ASR_CONFIG"].endswith("gpu.toml")
    assert server["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "config", DOCKER / "prometheus/prometheus.yml"],
        ["test", "rules", Path(__file__).with_name("alerts_test.yml")],
    ],
)
def test_prometheus_accepts_the_rules_and_they_fire(arguments):
    result = subprocess.run([tool("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_name_metrics_that_exist(stand_in):
    named = set(re.findall(r"asr_\w+", (DOCKER / "prometheus/alerts.yml").read_text()))
    assert named <= set(re.findall(r"asr_\w+", stand_in.http.get("/metrics").text))
