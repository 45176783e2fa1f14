"""A work item from start to end: encode, choose the language, decode, align, and warn."""

from collections.abc import Callable

from asr_server.decoding import language
from asr_server.decoding.diagnose import Fault, diagnose
from asr_server.decoding.hypothesis import Decoded
from asr_server.decoding.passes import Passes
from asr_server.decoding.remedies import decode_window
from asr_server.decoding.segments import segments
from asr_server.families.base import Encoded, SupportsTranscription
from asr_server.messages import Outcome, WorkItem
from asr_server.scheduling.batcher import Batcher
from asr_server.window import Window


async def transcribe_item(
    item: WorkItem,
    model: SupportsTranscription,
    batcher: Batcher,
    announce_vote: Callable[[str | None], None],
) -> tuple[Outcome, ...]:
    """An outcome for each window. The first also carries what concerns the whole item."""
    passes = Passes(item, model, batcher)
    encoded = await passes.gather(map(passes.encode, item.windows))
    passes.voted = passes.voted or language.vote(item.windows, encoded)
    announce_vote(passes.voted)
    first, *rest = await passes.gather(
        transcribe_window(passes, *pair) for pair in zip(item.windows, encoded, strict=True)
    )
    return (Outcome((), passes.hint_warnings, passes.counts) + first, *rest)


async def transcribe_window(passes: Passes, window: Window, audio: Encoded) -> Outcome:
    pieces = await decode_window(passes, window, audio)
    return sum(await passes.gather(_finish(passes, piece) for piece in pieces), Outcome())


async def _finish(passes: Passes, decoded: Decoded) -> Outcome:
    warnings = _warnings(decoded)
    if decoded.is_noise or not decoded.hypothesis.has_words:
        return Outcome((), warnings)
    spans = None if passes.options.timing == "none" else await passes.align(decoded)
    if spans is None and passes.options.timing == "words":
        warnings += (f"The words in {decoded.window.times} could not be timed.",)
    return Outcome(segments(decoded, spans, passes.options), warnings)


def _warnings(decoded: Decoded) -> tuple[str, ...]:
    times, hypothesis = decoded.window.times, decoded.hypothesis
    if decoded.is_noise:
        return (f"The sound in {times} was taken for noise, and left out.",) * hypothesis.has_words
    faults = diagnose(decoded.window, decoded.audio, hypothesis)
    if faults & Fault.UNFINISHED:
        return (
            f"The text for {times} may be wrong or cut short: the model did not come to an end, "
            f"even on retries (finish reason: {hypothesis.finish_reason}).",
        )
    if faults & (Fault.EMPTY | Fault.SPARSE):
        return (f"Words may be missing from {times}: little text came of it.",)
    return ()
