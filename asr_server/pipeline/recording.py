"""One recording from start to end."""

import math
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.diarization.channels import ChannelMerger
from asr_server.errors import NotUnderstood
from asr_server.messages import Outcome, wordless_warnings
from asr_server.options import Options
from asr_server.pipeline.finishing import Finisher
from asr_server.pipeline.flow import Flow, SpeakerModelFor
from asr_server.pipeline.poll import Poll
from asr_server.pipeline.speakers import SpeakerLabeller
from asr_server.pool.model import Lease, Model, SupportsWork
from asr_server.sampling import overridden_penalties
from asr_server.transcript import Segment, Transcript, merged, seconds

Through = Callable[[Lease], SupportsWork]


async def transcribe(
    model: Model,
    file: BinaryIO,
    options: Options,
    warnings: Sequence[str] = (),
    on_progress: Callable[[float], Awaitable[None]] | None = None,
    through: Through | None = None,
) -> Transcript:
    """The whole transcript, in the language that the whole recording is mostly in.

    The opening is nearly always right about that, so the work starts on its word and costs nothing
    more. If later windows overturn it, as in a film with a foreign first scene, it starts again.
    """
    poll, furthest = Poll(), 0
    for may_stop_early in (True, False, False):
        parts = []
        async with aclosing(stream(model, file, options, warnings, False, through, poll)) as found:
            async for part in found:
                parts.append(part)
                if on_progress and part.reached > furthest:
                    await on_progress(seconds(furthest := part.reached))
                if may_stop_early and poll.is_overturned and poll.is_well_attended:
                    break
        if not poll.is_overturned:
            break
        poll = Poll(poll.winner)
    return merged(parts)


async def stream(
    model: Model,
    file: BinaryIO,
    options: Options,
    warnings: Sequence[str] = (),
    is_watched: bool = False,
    through: Through | None = None,
    poll: Poll | None = None,
) -> AsyncGenerator[Transcript]:
    """The transcript in consecutive parts, as windows finish. `file` must be seekable."""
    recording = Recording(file, options, model.capabilities.window_seconds, model.limits)
    channels, speakers = ChannelMerger(), SpeakerLabeller(model, options, recording)
    wordless: list[str] = []
    not_understood: list[str] = []
    written: Counter[str] = Counter()  # characters, by the model that wrote them

    def part(segments: list[Segment], outcome: Outcome, reached: int) -> Transcript:
        for segment in segments:
            written[segment.model or model.name] += len(segment.text)
        writer = max(written, key=written.__getitem__, default=model.name)
        return Transcript(
            segments=tuple(segments),
            duration=recording.duration,
            warnings=outcome.warnings,
            task=options.task,
            model=writer,
            revision=model.revision_of(writer),
            skipped=recording.skipped,
            counts=outcome.counts,
            reached=max([reached, *(segment.end for segment in segments)]),
        )

    async with model.lease(options.priority) as lease:
        overrides = _penalty_warnings(model, options)
        model.penalties_overridden += bool(overrides)
        await speakers.hear_references(lease)
        model_for: SpeakerModelFor | None = speakers.model_for
        finisher = Finisher(options)
        if options.by_voice and is_watched:
            await speakers.hear_ahead(
                Flow(recording, options, lease, speaker_model_for=model_for, transcribe=False)
            )
            model.reading_seconds += recording.pace.seconds
            recording, model_for = recording.rewound(), None
        work = through(lease) if through else lease
        flow = Flow(recording, options, work, is_watched, model_for, poll=poll)
        async with aclosing(speakers.labelled(flow)) as outcomes:
            async for origin, outcome in outcomes:
                wordless += outcome.wordless
                not_understood += outcome.not_understood
                channels.add(await finisher.finish(outcome.segments))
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
    end = part(channels.take(math.inf), Outcome((), last), recording.duration)
    if not_understood and not written:
        raise NotUnderstood(not_understood[0])
    yield replace(end, turns=await speakers.turns())


def _penalty_warnings(model: Model, options: Options) -> list[str]:
    able = model.capabilities
    forced = overridden_penalties(options, able.takes_prompt and not able.takes_penalties)
    return [
        f"{name} was forced to {value}: this model takes audio embeddings in its prompt,"
        " which makes penalties unsafe."
        for name, value in forced.items()
    ]
