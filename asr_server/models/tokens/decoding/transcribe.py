"""A work item from start to end: encode, choose the language, decode, align, and check."""

from collections.abc import Callable

from asr_server.audio.window import Window
from asr_server.messages import Outcome, WorkItem
from asr_server.models.base import Encoded, SupportsTranscription
from asr_server.models.tokens.batcher import Batcher
from asr_server.models.tokens.decoding import language, segments, warnings
from asr_server.models.tokens.decoding.coverage import Covered, cover, skips_speech
from asr_server.models.tokens.decoding.guided import guided
from asr_server.models.tokens.decoding.hypothesis import Decoded
from asr_server.models.tokens.decoding.openings import cover_untimed
from asr_server.models.tokens.decoding.passes import Passes
from asr_server.models.tokens.decoding.remedies import decode_window
from asr_server.options import Options, Priority


async def transcribe_item(
    item: WorkItem,
    model: SupportsTranscription,
    batcher: Batcher,
    announce_vote: Callable[[str | None], None],
    check_coverage: bool = True,
) -> tuple[Outcome, ...]:
    """An outcome for each window. The first also carries what concerns the whole item."""
    passes = Passes(item, model, batcher, check_coverage)
    encoded = await passes.gather(map(passes.first_encoding, item.windows))
    passes.voted = passes.voted or language.vote(item.windows, encoded)
    announce_vote(passes.voted)
    first, *rest = await passes.gather(
        transcribe_window(passes, *pair) for pair in zip(item.windows, encoded, strict=True)
    )
    return (Outcome((), passes.hint_warnings, passes.counts) + first, *rest)


async def transcribe_window(passes: Passes, window: Window, audio: Encoded) -> Outcome:
    pieces = await decode_window(passes, window, audio)
    found = await passes.gather(_finish(passes, piece) for piece in pieces)
    return sum(found, Outcome(ballot=language.ballot(window, audio)))


async def _finish(passes: Passes, decoded: Decoded) -> Outcome:
    """Time a final hypothesis's words, check that they cover the speech, and make segments."""
    options, checks = passes.options, passes.checks_coverage
    if decoded.is_noise or not decoded.hypothesis.has_words:
        return _untimed(decoded, options)
    is_partial = options.priority is Priority.PARTIAL
    words = (
        await passes.place(decoded, roughly=checks) if checks or options.timing != "none" else None
    )
    if words is None:
        pieces = await cover_untimed(passes, decoded) if checks and not is_partial else [decoded]
        return sum((_untimed(piece, options) for piece in pieces), Outcome())
    if not checks:
        covered = Covered(words)
    elif not is_partial:
        covered = await cover(passes, decoded, words)
    elif skips_speech(passes, decoded.window, words):
        return Outcome()  # words that have been sent would leave no place for the skipped ones
    else:
        covered = Covered(words)
    if options.timing == "none":
        found = segments.window_segments(decoded.window, covered.words)
    else:
        placed = await guided(passes, covered.words) if options.script else covered.words
        found = segments.sentence_segments(placed)
    own = warnings.for_window(decoded, options, is_checked=checks)
    brief = tuple(flaw.times for flaw in covered.flaws if flaw.kind == "brief")
    return Outcome(tuple(found), (*own, *warnings.for_flaws(covered.flaws)), wordless=brief)


def _untimed(decoded: Decoded, options: Options) -> Outcome:
    own = warnings.for_window(decoded, options, is_checked=False)
    if decoded.is_noise or not decoded.hypothesis.has_words:
        return Outcome((), own)
    if options.timing == "words":
        own += (f"The words in {decoded.window.times} could not be timed.",)
    return Outcome(tuple(segments.untimed_segments(decoded, options)), own)
