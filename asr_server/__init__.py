"""Speech to text: our code runs the audio encoder, and vLLM runs the text decoder.

with asr_server.load("openai/whisper-base") as model:
    print(model.transcribe("talk.mp3").text)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asr_server.errors import AsrError
    from asr_server.python_api.async_model import AsyncModel, load_async
    from asr_server.python_api.model import Model, load
    from asr_server.python_api.results import Result, Segment, Turn, Word

__version__ = "0.2.0"
__all__ = [
    "AsrError",
    "AsyncModel",
    "Model",
    "Result",
    "Segment",
    "Turn",
    "Word",
    "load",
    "load_async",
]

_HOMES = {
    "errors": ("AsrError",),
    "python_api.async_model": ("AsyncModel", "load_async"),
    "python_api.model": ("Model", "load"),
    "python_api.results": ("Result", "Segment", "Turn", "Word"),
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that importing the package is instant."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"asr_server.{module}"), name)
    raise AttributeError(f"module 'asr_server' has no attribute {name!r}")
