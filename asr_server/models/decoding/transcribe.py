"""Some windows from start to end: encode, choose the language, decode, align, and check."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from asr_server.audio.window import Window
from asr_server.models.base import Heard
from asr_server.models.decoding import language, segments
from asr_server.models.decoding.coverage import Covered, cover, skips_speech
from asr_server.models.decoding.diagnose import Fault, doubts_language, is_clear_speech
from asr_server.models.decoding.encoding import Encoding
from asr_server.models.decoding.guided import guided
from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.decoding.openings import cover_untimed
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.recount import has_uncounted_run
from asr_server.models.decoding.remedies import decode_window
from asr_server.models.figures import widened
from asr_server.models.flaws import Flaw, Kind
from asr_server.options import Priority


async def transcribe_windows(
    passes: Passes, windows: Sequence[Window], on_vote: Callable[[str | None], None]
) -> list[Heard]:
    encoded = await passes.gather(map(passes.first_encoding, windows))
    passes.voted = passes.voted or language.vote(windows, encoded)
    on_vote(passes.voted)
    first, *rest = await passes.gather(
        transcribe_window(passes, *pair) for pair in zip(windows, encoded, strict=True)
    )
    return [replace(first, warnings=passes.hint_warnings, counts=passes.counts), *rest]


async def transcribe_window(passes: Passes, window: Window, audio: Encoding) -> Heard:
    pieces = await decode_window(passes, window, audio)
    heard = _joined(await passes.gather(_finish(passes, piece) for piece in pieces))
    # A search can end on a fluent sentence from the model's training, which the time cannot hold.
    crowded = [flaw.span for flaw in heard.flaws if flaw.kind == "crowded"]
    if crowded and (greedy := passes.without_search()):
        passes.counts["retries"] += 1
        plain = await transcribe_window(greedy, window, await greedy.encode(window))
        if plain.segments and not plain.flaws:
            return replace(plain, flaws=tuple(Flaw("unsure", span) for span in crowded))
    # Music gets language probabilities too, and enough of it would outvote the speech.
    has_speech = any(_is_speech(passes, piece) for piece in pieces)
    return replace(heard, ballot=language.ballot(window, audio)) if has_speech else heard


def _is_speech(passes: Passes, decoded: Decoded) -> bool:
    return decoded.hypothesis.has_words and not passes.diagnose(decoded) & Fault.NOISE


async def _finish(passes: Passes, decoded: Decoded) -> Heard:
    """Time a final hypothesis's words, check that they cover the speech, and make segments."""
    options, checks = passes.options, passes.checks_coverage
    if decoded.is_noise or not decoded.hypothesis.has_words:
        return _untimed(passes, decoded)
    is_partial = options.priority is Priority.PARTIAL
    words = (
        await passes.place(decoded, roughly=checks) if checks or options.timing != "none" else None
    )
    if words is None:
        pieces = await cover_untimed(passes, decoded) if checks and not is_partial else [decoded]
        return _joined([_untimed(passes, piece) for piece in pieces])
    if not checks:
        covered = Covered(words)
    elif not is_partial:
        covered = await cover(passes, decoded, words)
    elif skips_speech(passes, decoded.window, words):
        return Heard()  # words that have been sent would leave no place for the skipped ones
    else:
        covered = Covered(words)
    if options.timing == "none":
        found = segments.window_segments(decoded.window, covered.words)
    else:
        placed = await guided(passes, covered.words) if options.script else covered.words
        whole = widened(decoded.window, [each.word for each in placed])
        found = segments.sentence_segments(
            [replace(each, word=word) for each, word in zip(placed, whole, strict=True)]
        )
    return Heard(tuple(found), (*_flaws_of(passes, decoded, checks), *covered.flaws))


def _untimed(passes: Passes, decoded: Decoded) -> Heard:
    flaws = _flaws_of(passes, decoded, is_checked=False)
    if decoded.is_noise or not decoded.hypothesis.has_words:
        return Heard((), flaws)
    if passes.options.timing == "words":
        flaws += (Flaw("untimed", decoded.window.extent()),)
    return Heard(tuple(segments.untimed_segments(decoded, passes.options)), flaws)


def _flaws_of(passes: Passes, decoded: Decoded, is_checked: bool) -> tuple[Flaw, ...]:
    """The worst of a whole window. The coverage check places missing and extra words itself."""
    window, has_words = decoded.window, decoded.hypothesis.has_words
    if not has_words and not window.is_speech.any():
        return ()  # speech detection is off, and neither it nor the model found speech
    faults = passes.diagnose(decoded)
    is_doubted = doubts_language(decoded.audio, passes.thresholds) or not is_clear_speech(window)
    signs: dict[Kind, object] = {
        "noise": decoded.is_noise,
        "length": faults & Fault.TOKEN_LIMIT,
        "repetition": faults & Fault.LOOP,
        "sparse": not has_words or (faults & Fault.SPARSE and not is_checked),
        "crowded": faults & Fault.DENSE and not is_checked,
        "digits": has_uncounted_run(decoded),
        "noisy": faults & Fault.NOISE and not passes.options.detection.enabled,
        "doubtful": faults & Fault.UNSURE and is_doubted,
    }
    return tuple(Flaw(kind, window.extent()) for kind, shown in signs.items() if shown)[:1]


def _joined(pieces: Sequence[Heard]) -> Heard:
    found = tuple(segment for piece in pieces for segment in piece.segments)
    return Heard(found, tuple(flaw for piece in pieces for flaw in piece.flaws))
