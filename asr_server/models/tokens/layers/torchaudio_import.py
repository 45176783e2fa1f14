"""Import torchaudio even where its native library will not load.

pip readily pairs a CPU build of torch with a torchaudio that wants CUDA. Importing that fails, and
takes transformers' models with it. Our filterbanks are plain Python, and can do without.
"""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def load() -> bool:
    """Whether the native part is there. Only CTC alignment needs it."""
    try:
        import_module("torchaudio")
    except (OSError, RuntimeError):
        for name in [name for name in sys.modules if name.partition(".")[0] == "torchaudio"]:
            del sys.modules[name]
        absent = sys.modules["torchaudio._extension"] = ModuleType("torchaudio._extension")
        vars(absent).update(
            _IS_TORCHAUDIO_EXT_AVAILABLE=False, fail_if_no_align=lambda function: function
        )
        import_module("torchaudio")
        return False
    return True
