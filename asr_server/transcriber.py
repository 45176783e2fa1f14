"""The one call that every edge makes: a recording and its options in, and a transcript out."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import BinaryIO

from anyio import to_thread

from asr_server.audio.live import TurnRules
from asr_server.options import Options, Priority
from asr_server.pipeline import known_voices, language, live, recording
from asr_server.pool.admission import Admission
from asr_server.pool.model import Lease, Model, SupportsWork
from asr_server.pool.pool import Pool
from asr_server.transcript import FoundTurns, Transcript

UNUSED_REFERENCES = (
    "known_speaker_references were not used. Add diarize=true, or use diarized_json."
)


class Transcriber:
    """Transcribes with the models of a pool. Files must be seekable."""

    def __init__(self, pool: Pool, waits: bool = False, is_trusting: bool = False) -> None:
        """`waits` has callers wait for a model that is starting, where they would be refused.

        `is_trusting` lifts the limits that guard a server against strangers.
        """
        self.pool, self._waits, self._is_trusting = pool, waits, is_trusting

    async def transcribe(
        self,
        file: BinaryIO,
        options: Options,
        warnings: Sequence[str] = (),
        on_progress: Callable[[float], Awaitable[None]] | None = None,
        through: Callable[[Lease], SupportsWork] | None = None,
    ) -> Transcript:
        """The whole transcript, with the edge's own `warnings` added.

        `on_progress` is told the seconds that are done. All work goes `through` what stands
        before the model, such as a job's journal.
        """
        model, resolved = await self._prepare(options)
        warnings = (*warnings, *_warnings_for(options))
        return await recording.transcribe(model, file, resolved, warnings, on_progress, through)

    async def stream(
        self, file: BinaryIO, options: Options, warnings: Sequence[str] = ()
    ) -> AsyncGenerator[Transcript]:
        """The transcript in consecutive parts. Its language is judged from its opening."""
        model, resolved = await self._prepare(options)
        warnings, is_watched = (*warnings, *_warnings_for(options)), options.priority < Priority.LOW
        async with aclosing(recording.stream(model, file, resolved, warnings, is_watched)) as parts:
            async for part in parts:
                yield part

    async def language_of(self, file: BinaryIO, options: Options) -> tuple[str | None, float]:
        """The language with the most speech, and its share. None where nobody speaks."""
        model, resolved = await self._prepare(options)
        return await language.detect_language(model, file, resolved)

    async def turns(self, file: BinaryIO, options: Options) -> FoundTurns:
        """Who speaks when, named by the options' voice samples. Nothing is transcribed."""
        model, resolved = await self._prepare(options)
        return await known_voices.find_turns(model, file, resolved)

    def live(
        self,
        options: Options,
        rules: TurnRules | None,
        admission: Admission,
        send: Callable[[live.Event], Awaitable[None]],
        partials: bool = True,
    ) -> live.LiveSession:
        """A session for speech that is still being spoken."""
        return live.LiveSession(self.pool.resolve, options, rules, admission, send, partials)

    async def _prepare(self, options: Options) -> tuple[Model, Options]:
        # A long list takes time to check, and a model for translation may have to be fetched.
        model, resolved = await to_thread.run_sync(self.pool.resolve, options)
        if self._is_trusting:
            self.pool.trust_caller(model)
        if self._waits:
            await model.wait_until_available()
        return model, resolved


def _warnings_for(options: Options) -> list[str]:
    return [UNUSED_REFERENCES] if options.known_speaker_references and not options.by_voice else []
