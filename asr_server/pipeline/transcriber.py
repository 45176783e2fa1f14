"""A model that is ready for recordings. HTTP and the command line are thin edges over this."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.errors import InvalidOption
from asr_server.families import registry
from asr_server.families.checkpoint import Checkpoint
from asr_server.pipeline.run import Run
from asr_server.settings import Settings
from asr_server.transcript import Options, Transcript, merged
from asr_server.worker.client import WorkerClient
from asr_server.worker.messages import Load


class Transcriber:
    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        """Reads the checkpoint's config only. `worker.start` loads it."""
        self.checkpoint = checkpoint
        self.capabilities = registry.capabilities(checkpoint)
        self.worker = WorkerClient(Load(checkpoint, settings))

    def checked(self, options: Options) -> Options:
        """The options as this model will apply them, or an error that names one it cannot."""
        known = self.capabilities.languages
        for language in set(options.languages) - set(known):
            raise InvalidOption(
                f"{self.checkpoint.name} does not know the language {language!r}. It knows "
                f"{', '.join(known)}.",
                "language",
            )
        if not options.languages and self.capabilities.default_language:
            return replace(options, languages=(self.capabilities.default_language,))
        return options

    async def stream(self, file: BinaryIO, options: Options) -> AsyncGenerator[Transcript]:
        """The transcript in consecutive parts, as windows finish. `file` must be seekable."""
        options = self.checked(options)
        self.worker.require_healthy()
        recording = Recording(file, options, self.capabilities.window_seconds)
        async with aclosing(Run(recording, options, self.worker).outcomes()) as outcomes:
            async for outcome in outcomes:
                yield Transcript(outcome.segments, recording.duration, outcome.warnings)
        yield Transcript((), recording.duration, tuple(recording.warnings))

    async def transcribe(self, file: BinaryIO, options: Options) -> Transcript:
        async with aclosing(self.stream(file, options)) as parts:
            return merged([part async for part in parts])
