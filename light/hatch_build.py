"""Derive the light build from the full one, so that nothing is listed twice."""

import re
import runpy
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

ROOT = Path(__file__).parents[1]
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIREMENTS = {re.match(r"[\w-]+", line)[0]: line for line in FULL["dependencies"]}
LEFT_OUT = {"peft", "silero-vad", "tiktoken", "torch", "torchaudio", "transformers"}
VAD_FILE = "data/silero_vad_16k_sequence.onnx"


class Metadata(MetadataHookInterface):
    def update(self, metadata):
        version = runpy.run_path(str(ROOT / "asr_server/__init__.py"))["__version__"]
        metadata["version"] = f"{version}+light"
        metadata["dependencies"] = [REQUIREMENTS[n] for n in REQUIREMENTS if n not in LEFT_OUT]
        metadata.update({key: FULL[key] for key in ("license", "requires-python", "scripts")})


class Files(BuildHookInterface):
    """The speech detector's package would bring torch, so its model is copied into our wheel."""

    def initialize(self, version, build_data):
        self._scratch = tempfile.TemporaryDirectory()
        folder, included = Path(self._scratch.name), build_data["force_include"]
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest"]
        subprocess.run([*download, folder, REQUIREMENTS["silero-vad"]], check=True)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            [licence] = (name for name in wheel.namelist() if name.endswith("/LICENSE"))
            for name, place in ((f"silero_vad/{VAD_FILE}", VAD_FILE), (licence, "LICENSE")):
                included[wheel.extract(name, folder)] = f"asr_server_vad/{place}"
        if version != "editable":
            included[str(ROOT / "asr_server")] = "asr_server"
            build_data["extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
