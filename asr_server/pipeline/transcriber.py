"""A model that is ready for recordings. HTTP and the command line are thin edges over this."""

import math
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.checkpoints.checkpoint import Checkpoint
from asr_server.errors import InvalidOption
from asr_server.families import registry
from asr_server.pipeline.run import Run
from asr_server.sampling import overridden_penalties
from asr_server.settings import Settings
from asr_server.transcript import Options, Priority, Segment, Transcript, merged, seconds
from asr_server.worker.messages import Load, Outcome
from asr_server.worker.replicas import Replicas


class Transcriber:
    def __init__(self, checkpoint: Checkpoint, settings: Settings, name: str = "") -> None:
        """Reads only the checkpoint's config. `name` is how the settings spell the model."""
        self.checkpoint = checkpoint
        self.capabilities = registry.capabilities(checkpoint)
        self.created = int(checkpoint.weight_files()[0].stat().st_mtime)
        cards = settings.cards_for(name, checkpoint.name)
        loads = [Load(checkpoint, settings, card) for card in cards]
        self.worker = Replicas(loads or [Load(checkpoint, settings)])
        self.limits = settings.audio_limits
        self._runs: Counter[Priority] = Counter()
        self.audio_seconds = self.reading_seconds = 0.0  # these three are tallies since the start
        self.overridden = 0

    def checked(self, options: Options) -> Options:
        """The options as this model will apply them, or an error that names one it cannot."""
        known = self.capabilities.languages
        for language in set(options.languages) - set(known):
            raise InvalidOption(
                f"{self.checkpoint.name} does not know the language {language!r}. It knows "
                f"{', '.join(known)}.",
                "language",
            )
        if options.task == "translate" and not self.capabilities.translates:
            raise self._cannot(
                "translate", "openai/whisper-small or openai/whisper-large-v3", "model"
            )
        if options.timing == "words" and not self.capabilities.word_times:
            raise self._cannot("give word times", "openai/whisper-small", "timestamp_granularities")
        if not options.itn and not self.capabilities.itn_switch:
            raise self._cannot("turn itn off", "FunAudioLLM/Fun-ASR-Nano-2512", "itn")
        if not options.languages and self.capabilities.default_language:
            return replace(options, languages=(self.capabilities.default_language,))
        return options

    async def stream(self, file: BinaryIO, options: Options) -> AsyncGenerator[Transcript]:
        """The transcript in consecutive parts, as windows finish. `file` must be seekable."""
        options = self.checked(options)
        self.worker.require_healthy()
        recording = Recording(file, options, self.capabilities.window_seconds, self.limits)
        held: list[Segment] = []  # another speaker's later window may hold earlier words

        def part(outcome: Outcome, before: float) -> Transcript:
            held.extend(outcome.segments)
            held.sort(key=lambda segment: segment.start)
            ready = [s for s in held if options.speakers is None or s.start <= before]
            del held[: len(ready)]
            return Transcript(
                segments=tuple(ready),
                duration=recording.duration,
                warnings=outcome.warnings,
                task=options.task,
                model=self.checkpoint.name,
                revision=self.checkpoint.revision,
                skipped=recording.skipped,
                counts=outcome.counts,
            )

        def share() -> int:
            """Recordings divide two batches' worth between them, which bounds the memory."""
            slots = self.worker.slots
            return max(
                1,
                min(
                    64 * len(self.worker.workers), slots, 2 * slots // self._runs[options.priority]
                ),
            )

        overrides = self._overrides(options)
        self.overridden += bool(overrides)
        outcomes = Run(recording, options, self.worker, share).outcomes()
        with self.counted(options.priority):
            async with aclosing(outcomes):
                async for start, outcome in outcomes:
                    yield part(outcome, before=start)
        self.audio_seconds += seconds(recording.duration)
        self.reading_seconds += recording.reading_seconds
        yield part(Outcome((), (*recording.warnings, *overrides)), before=math.inf)

    async def transcribe(self, file: BinaryIO, options: Options) -> Transcript:
        async with aclosing(self.stream(file, options)) as parts:
            return merged([part async for part in parts])

    def has_time_for_draft(self) -> bool:
        """Guesses at live turns give way to finished turns, and a few at once fill the model."""
        if not self.worker.healthy or self.worker.waiting(Priority.LIVE):
            return False
        return self._runs[Priority.DRAFT] < max(1, self.worker.slots // 16)

    @contextmanager
    def counted(self, priority: Priority) -> Iterator[None]:
        self._runs[priority] += 1
        try:
            yield
        finally:
            self._runs[priority] -= 1

    def _overrides(self, options: Options) -> list[str]:
        forced = overridden_penalties(options.sampling, self.capabilities.embeddings_in_prompt)
        return [
            f"{name} was forced to {value}: this model takes audio embeddings in its prompt,"
            " which makes penalties unsafe."
            for name, value in forced.items()
        ]

    def _cannot(self, action: str, able: str, param: str) -> InvalidOption:
        return InvalidOption(
            f"{self.checkpoint.name} cannot {action}. Use a model that can, such as {able}.", param
        )
