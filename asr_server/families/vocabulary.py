"""The path under which families outside this package import these."""

from asr_server.checkpoints.vocabulary import Vocabulary, blanked

__all__ = ["Vocabulary", "blanked"]
