"""What the commands share: settings, the log, signals, and words about the model."""

import asyncio
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Coroutine
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr_server.errors import InvalidSettings
from asr_server.settings import Settings, load_settings
from asr_server.system import build, logs, portable

if TYPE_CHECKING:
    from asr_server.batch.local import Local


def note(line: str) -> None:
    """Standard output carries results only."""
    print(line, file=sys.stderr, flush=True)


def configure(arguments: Namespace) -> Settings:
    flags = {
        name: value
        for name, value in vars(arguments).items()
        if name in Settings.model_fields and value is not None
    }
    file = arguments.config or os.environ.get("ASR_CONFIG")
    settings = load_settings(flags, Path(file) if file else None)
    logs.configure(settings.log_format, settings.verbose)
    return settings


def advise_on_engine(settings: Settings) -> None:
    if build.is_light() and settings.engine != "auto":
        raise InvalidSettings(f"engine is {settings.engine}. {build.adding_whisper()}")
    if settings.engine == "auto" and not build.is_light() and not find_spec("vllm"):
        note("vLLM is faster for much work. To add it, run `make setup` in a checkout.")


def run_until_signal(work: Coroutine[Any, Any, int]) -> int:
    """Ctrl-C and SIGTERM cancel `work`, so that its clean-up runs wherever it had got to."""

    async def guarded() -> int:
        task = asyncio.create_task(work)
        received: list[int] = []

        def interrupt(number: int) -> None:
            received.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            portable.on_signal(number, interrupt)
        try:
            return await task
        except asyncio.CancelledError:
            return 128 + received[0]

    return asyncio.run(guarded())


def local_backend(
    arguments: Namespace, settings: Settings, translate: bool, fetch: bool
) -> "Local":
    from asr_server.batch.local import Local
    from asr_server.pool.names import is_hosted

    name = settings.model or ""
    if is_hosted(name) or name in settings.presets:
        # As in a request, such a name leaves the default model to the other settings.
        default = configure(Namespace(**vars(arguments) | {"model": None})).model
        if (preset := settings.presets.get(name)) and arguments.revision:
            default = preset.model or default  # the flag is meant for the model that is used
        settings = settings.model_copy(update={"model": None if default == name else default})
    return Local(settings, name, translate, fetch)


def print_in_utf8() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
