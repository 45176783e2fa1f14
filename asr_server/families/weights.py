"""The path under which families outside this package import these."""

from asr_server.checkpoints.weights import load, read_tensors, require, take

__all__ = ["load", "read_tensors", "require", "take"]
