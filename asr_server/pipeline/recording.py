"""One recording from start to end. HTTP and the command line are thin edges over this."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.diarization.channel_merge import ChannelMerger
from asr_server.messages import Outcome, wordless_warnings
from asr_server.pipeline.flow import Flow, Listen
from asr_server.pipeline.speakers import Speakers
from asr_server.pool.model import Lease, ServedModel, SupportsWork
from asr_server.sampling import overridden_penalties
from asr_server.transcript import Options, Segment, Transcript, merged, seconds
from asr_server.transcripts.editing.replacements import Replacer


async def transcribe(
    model: ServedModel,
    file: BinaryIO,
    options: Options,
    warnings: Sequence[str] = (),
    voted: str | None = None,
) -> Transcript:
    async with aclosing(stream(model, file, options, warnings, voted=voted)) as parts:
        return merged([part async for part in parts])


async def stream(
    model: ServedModel,
    file: BinaryIO,
    options: Options,
    warnings: Sequence[str] = (),
    is_watched: bool = False,
    through: Callable[[Lease], SupportsWork] = lambda lease: lease,
    voted: str | None = None,
) -> AsyncGenerator[Transcript]:
    """The transcript in consecutive parts, as windows finish. `file` must be seekable."""
    recording = Recording(file, options, model.capabilities.window_seconds, model.limits)
    channels, speakers = ChannelMerger(), Speakers(model, options)
    wordless: list[str] = []

    def part(segments: list[Segment], outcome: Outcome, reached: int) -> Transcript:
        return Transcript(
            segments=tuple(segments),
            duration=recording.duration,
            warnings=outcome.warnings,
            task=options.task,
            model=model.checkpoint.name,
            revision=model.checkpoint.revision,
            skipped=recording.skipped,
            counts=outcome.counts,
            reached=max([reached, *(segment.end for segment in segments)]),
        )

    async with model.lease(options.priority) as lease:
        overrides = _penalty_warnings(model, options)
        model.penalties_overridden += bool(overrides)
        await speakers.hear_references(lease)
        listen: Listen | None = speakers.listen
        replacer = Replacer(options.replacements)
        options = replace(options, replacements=())  # they need not travel to the worker
        if options.by_voice and is_watched:
            await speakers.hear_ahead(
                Flow(recording, options, lease, listen=listen, transcribe=False)
            )
            model.reading_seconds += recording.pace.seconds
            recording, listen = recording.rewound(), None
        flow = Flow(recording, options, through(lease), is_watched, listen, voted=voted)
        async with aclosing(speakers.labelled(flow)) as outcomes:
            async for origin, outcome in outcomes:
                wordless += outcome.wordless
                segments = outcome.segments
                if replacer.has_work:
                    segments = await asyncio.to_thread(replacer.apply, segments)
                channels.add(segments)
                ready = channels.take(math.inf if origin.channel is None else origin.start)
                yield part(ready, outcome, origin.start)
    model.audio_seconds += seconds(recording.duration)
    model.reading_seconds += recording.pace.seconds
    last = (
        *recording.warnings,
        *overrides,
        *warnings,
        *speakers.warnings,
        *wordless_warnings(wordless),
    )
    yield part(channels.take(math.inf), Outcome((), last), recording.duration)


def _penalty_warnings(model: ServedModel, options: Options) -> list[str]:
    forced = overridden_penalties(options.sampling, model.capabilities.embeddings_in_prompt)
    return [
        f"{name} was forced to {value}: this model takes audio embeddings in its prompt,"
        " which makes penalties unsafe."
        for name, value in forced.items()
    ]
