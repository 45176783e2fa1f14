"""Run an exported graph on the CPU."""

import os
from pathlib import Path
from typing import Any

from asr_server.audio.window import Samples


class Session:
    def __init__(self, graph: Path | bytes, threads: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # it keeps a plan for each shape, and few come twice
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def run(self, **inputs: Any) -> list[Samples]:
        """Inputs that the graph does not take are left out."""
        return list(self._session.run(None, {name: inputs[name] for name in self._inputs}))

    def width_of(self, name: str) -> int:
        """The last dimension of an input."""
        return int(self._session.get_inputs()[self._inputs.index(name)].shape[-1])
