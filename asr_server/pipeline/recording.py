"""One recording from start to end. HTTP and the command line are thin edges over this."""

import math
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.messages import Outcome, wordless_warnings
from asr_server.pipeline.flow import Flow
from asr_server.pipeline.speakers import ChannelMerger
from asr_server.pool.model import ServedModel
from asr_server.sampling import overridden_penalties
from asr_server.transcript import Options, Segment, Transcript, merged, seconds


async def transcribe(
    model: ServedModel, file: BinaryIO, options: Options, warnings: Sequence[str] = ()
) -> Transcript:
    async with aclosing(stream(model, file, options, warnings)) as parts:
        return merged([part async for part in parts])


async def stream(
    model: ServedModel,
    file: BinaryIO,
    options: Options,
    warnings: Sequence[str] = (),
    is_watched: bool = False,
) -> AsyncGenerator[Transcript]:
    """The transcript in consecutive parts, as windows finish. `file` must be seekable."""
    recording = Recording(file, options, model.capabilities.window_seconds, model.limits)
    channels = ChannelMerger(options.speaker_names)
    wordless: list[str] = []

    def part(segments: list[Segment], outcome: Outcome) -> Transcript:
        return Transcript(
            segments=tuple(segments),
            duration=recording.duration,
            warnings=outcome.warnings,
            task=options.task,
            model=model.checkpoint.name,
            revision=model.checkpoint.revision,
            skipped=recording.skipped,
            counts=outcome.counts,
        )

    async with model.lease(options.priority) as lease:
        overrides = _penalty_warnings(model, options)
        model.penalties_overridden += bool(overrides)
        async with aclosing(Flow(recording, options, lease, is_watched).outcomes()) as outcomes:
            async for origin, outcome in outcomes:
                wordless += outcome.wordless
                channels.add(outcome.segments, origin.channel)
                yield part(channels.take(origin.start if options.by_channel else math.inf), outcome)
    model.audio_seconds += seconds(recording.duration)
    model.reading_seconds += recording.pace.seconds
    last = (*recording.warnings, *overrides, *warnings, *wordless_warnings(wordless))
    yield part(channels.take(math.inf), Outcome((), last))


def _penalty_warnings(model: ServedModel, options: Options) -> list[str]:
    forced = overridden_penalties(options.sampling, model.capabilities.embeddings_in_prompt)
    return [
        f"{name} was forced to {value}: this model takes audio embeddings in its prompt,"
        " which makes penalties unsafe."
        for name, value in forced.items()
    ]
