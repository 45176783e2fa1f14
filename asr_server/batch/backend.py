"""What transcribes a run's files: a model in this process's own worker, or a server."""

from collections.abc import Callable
from typing import BinaryIO, Protocol

from asr_server.batch.recipe import Identity
from asr_server.options import Options
from asr_server.transcript import FoundTurns, Transcript


class Backend(Protocol):
    def fetch(self) -> bool:
        """Get the model if that was put off, and say whether it was. Its identity then changes."""

    def identity(self) -> Identity:
        """What decides the text, apart from the options. It loads no model."""

    def check(self, options: Options) -> None:
        """Raise InvalidOption if the model cannot honour it."""

    async def start(self) -> int:
        """Get ready, and return how many files to work on at once."""

    async def transcribe(
        self, file: BinaryIO, options: Options, reached: Callable[[float], None]
    ) -> Transcript:
        """Transcribe a file, telling `reached` the seconds done. EngineUnavailable ends the run."""

    async def turns(self, file: BinaryIO, options: Options) -> FoundTurns | None:
        """Who speaks when, by the voice samples. None if only a transcription can tell."""

    async def release(self, result: Transcript) -> None:
        """Drop any copy of the result, which is now safe with the user."""

    async def close(self) -> None: ...
