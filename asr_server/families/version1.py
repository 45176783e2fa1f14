"""Run a family that was written against the first version of `SupportsTranscription`.

That version had no `tuning` argument: the server changed the model after building it.
"""

from collections.abc import Sequence
from typing import Any

from asr_server.families.base import Encoded, Tuning
from asr_server.window import Samples

_PASSED_ON = ("decoder", "vocabulary", "hint_tokens", "prompt", "read")
_OPTIONAL = ("align", "continues_prompt", "default_prompt")


class Version1:
    def __init__(self, model: Any, tuning: Tuning) -> None:
        self._model = model
        if tuning.short_context is not None:
            model.short_context = tuning.short_context
        int8 = (
            tuning.int8_encoder is not False
            and hasattr(model, "use_int8")
            and model.use_int8(even_if_unmeasured=bool(tuning.int8_encoder))
        )
        self.tuning = Tuning(getattr(model, "short_context", False), bool(int8))
        for name in (*_PASSED_ON, *(name for name in _OPTIONAL if hasattr(model, name))):
            setattr(self, name, getattr(model, name))

    def encode(self, clips: Sequence[Samples], short: bool = False) -> list[Encoded]:
        return list(self._model.encode(clips, short and self.tuning.short_context))
