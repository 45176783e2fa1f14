"""The path under which families outside this package import these."""

from asr_server.checkpoints.checkpoint import Checkpoint
from asr_server.checkpoints.find import find_checkpoint

__all__ = ["Checkpoint", "find_checkpoint"]
