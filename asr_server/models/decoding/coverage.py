"""The coverage check: all speech in a window ends up with words, or in a warning with its times.

Whisper often skips a quiet, repeated or foreign sentence beside other speech, and gets it right
alone. So each suspect stretch is decoded again alone, at its own level and in its own language.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from asr_server.audio.mix import levelled
from asr_server.audio.window import Window
from asr_server.models.decoding import language
from asr_server.models.decoding.diagnose import (
    Fault,
    is_clear_speech,
    repeats,
)
from asr_server.models.decoding.encoding import Encoding
from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.placed import PlacedWord
from asr_server.models.decoding.recount import has_uncounted_run
from asr_server.models.decoding.remedies import decode_window
from asr_server.models.decoding.splice import joined
from asr_server.models.decoding.strays import strays
from asr_server.models.figures import Figure, figures_in, outside
from asr_server.models.flaws import Flaw
from asr_server.models.stretches import (
    SHORTEST_UTTERANCE,
    UNSURE_LOGPROB,
    Stretch,
    find_stretches,
    is_crowded,
    may_be_miscounted,
    mean_logprob,
    middle_frames,
    utterances,
)
from asr_server.text.numbers import digits_of, is_number
from asr_server.text.words import bare

DEPTH = 4  # a stretch's own words are checked in turn, since it may hold several copies of a phrase
STRETCH_BUDGET = 8  # decodings for remedies
# Whisper leaves out "uh" and "um". Given one alone, it confidently writes "All right." or "Bye!".
# So a stretch with less speech than this is only reported, unless it may repeat its neighbour.
SHORTEST_SECONDS = 1.0
ROUGH_SHARE = 0.9  # of that length is enough by rough times
BRIEF_SECONDS = 1.5  # a stretch with less speech gets one decoding, with no hints
MOST_HESITATIONS = 2  # more brief sounds in a row are words
# A translation's words need not follow the order of the speech, so its small gaps mean nothing.
TRANSLATED_SECONDS = 2.0


@dataclass(frozen=True)
class Covered:
    words: Sequence[PlacedWord]
    flaws: Sequence[Flaw] = ()


async def cover(passes: Passes, decoded: Decoded, rough: Sequence[PlacedWord]) -> Covered:
    """Rough times decide whether anything is decoded again, so all formats get the same words."""
    stretches = suspect_stretches(passes, decoded.window, rough)
    is_suspect = any(_is_worth_decoding(decoded.window, s, ROUGH_SHARE) for s in stretches)
    exact = passes.aligns_roughly and (is_suspect or passes.options.timing != "none")
    words = (await passes.place(decoded) if exact else None) or rough
    return await _cover(passes, decoded, words, DEPTH if is_suspect else 0)


async def _cover(
    passes: Passes, decoded: Decoded, words: Sequence[PlacedWord], depth: int
) -> Covered:
    stretches = suspect_stretches(passes, decoded.window, words)
    if not stretches:
        return Covered(words)
    figures = figures_in(decoded.window, [each.word for each in words])
    middles = middle_frames(decoded.window, words)
    bounds = [middles.searchsorted([stretch.start, stretch.end]) for stretch in stretches]
    results = await passes.gather(
        _recheck_sparing(figures, passes, decoded, stretch, words[first:end], depth)
        for stretch, (first, end) in zip(stretches, bounds, strict=True)
    )
    flaws = [flaw for result in results for flaw in result.flaws]
    if all(each.source is decoded for result in results for each in result.words):
        return Covered(words, flaws)
    edges = [0, *(edge for bound in bounds for edge in bound), len(words)]
    kept = [words[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    spliced = list(kept[0])
    for number, (stretch, (first, end)) in enumerate(zip(stretches, bounds, strict=True)):
        before, new, after = kept[number], results[number].words, kept[number + 1]
        dropped = words[first:end] if new and new[0].source is not decoded else []
        early, late = await strays(passes, decoded, stretch, before, dropped, after)
        spliced = joined(joined([*spliced, *early], new), [*late, *after])
    return Covered(spliced, flaws)


def suspect_stretches(passes: Passes, window: Window, words: Sequence[PlacedWord]) -> list[Stretch]:
    found = find_stretches(window, words, any_language=len(passes.options.languages) != 1)
    if passes.options.task == "translate":
        return [s for s in found if window[s.start : s.end].speech_seconds >= TRANSLATED_SECONDS]
    return found


def skips_speech(passes: Passes, window: Window, words: Sequence[PlacedWord]) -> bool:
    """Whether a phrase with no words comes before the last word."""
    last = max(middle_frames(window, words), default=0)
    gaps = (s for s in suspect_stretches(passes, window, words) if s.reason == "uncovered")
    return any(
        s.end <= last and window[s.start : s.end].speech_seconds >= SHORTEST_SECONDS for s in gaps
    )


async def _recheck_sparing(
    figures: Sequence[Figure],
    passes: Passes,
    parent: Decoded,
    stretch: Stretch,
    old: Sequence[PlacedWord],
    depth: int,
) -> Covered:
    """Recheck a stretch, but never write a part of a figure's speech anew.

    Alone, the end of "$1,250.40" would come out as "$50.40".
    """
    result = await _recheck(passes, parent, stretch, old, depth)
    cut = [f for f in figures if f.overlaps(stretch) and not f.is_within(stretch)]
    if not cut:
        return result
    new = [each for each in result.words if each.source is not parent]
    spoken = parent.hypothesis.language
    if new and not any(is_number(each.word.text, spoken) for each in (*old, *new)):
        return result  # a sentence that was skipped beside the figure
    rest = outside(stretch, cut)
    if parent.window[rest.start : rest.end].is_speech.sum() >= SHORTEST_UTTERANCE:
        return await _recheck(passes, parent, rest, old, 0 if old else depth)
    heard = digits_of("".join(each.word.text for each in new), spoken)
    if any(figure.may_hold(heard) for figure in cut):
        return Covered(old)
    return Covered(old, [Flaw("digits", parent.window[stretch.start : stretch.end].extent())])


async def _recheck(
    passes: Passes, parent: Decoded, stretch: Stretch, old: Sequence[PlacedWord], depth: int
) -> Covered:
    """The stretch's new words if they are better than the `old` ones, and else those."""
    window = levelled(parent.window[stretch.start : stretch.end])
    flaws = [_missing(window)] if stretch.reason == "uncovered" else []
    if is_crowded(old) or may_be_miscounted(stretch, old):
        flaws.append(Flaw("crowded", window.extent()))
    if not depth or not _is_worth_decoding(parent.window, stretch):
        return Covered(old, flaws)
    # With a short context, a model tends to write a brief phrase once more than it was said.
    audio = await passes.encode(window, full_context=stretch.reason == "crowded")
    pieces = await _decode_alone(passes, parent, window, audio, stretch)
    if any(piece.audio.short and repeats(piece.hypothesis) for piece in pieces):
        audio = await passes.encode(window, full_context=True)
        pieces = await _decode_alone(passes, parent, window, audio, stretch)
    new: list[PlacedWord] = []
    new_flaws: list[Flaw] = []
    for piece in pieces:
        placed = await passes.place(piece) if _is_believable(passes, piece, old) else None
        if placed is None:
            new_flaws.append(_missing(piece.window))
        else:
            covered = await _cover(passes, piece, placed, depth - 1)
            new, new_flaws = joined(new, covered.words), [*new_flaws, *covered.flaws]
            if has_uncounted_run(piece):
                new_flaws.append(Flaw("digits", piece.window.extent()))
    is_short = stretch.reason == "uncovered" and window.speech_seconds < SHORTEST_SECONDS
    if is_short and bare("".join(each.word.text for each in new)) not in stretch.may_repeat:
        return Covered(old, flaws)
    if _is_better(new, old, stretch):
        if mean_logprob(new) < UNSURE_LOGPROB:
            new_flaws.append(Flaw("unsure", window.extent()))
        return Covered(new, new_flaws)
    if stretch.reason == "crowded" and not new:  # the count of a run could not be confirmed
        return Covered(old, [Flaw("crowded", window.extent()) if old else _missing(window)])
    spoken, candidates = parent.hypothesis.language, passes.options.languages
    if stretch.reason == "unsure" and language.contests(window, audio, candidates, spoken):
        return Covered(old, [Flaw("foreign", window.extent())])
    # If it gives much the same words alone, they were only spoken slowly.
    return Covered(old, flaws if new_flaws or not new else ())


def _is_worth_decoding(whole: Window, stretch: Stretch, share: float = 1) -> bool:
    """Whether decoding the stretch alone could help. `share` scales the least length."""
    window = whole[stretch.start : stretch.end]
    if window.speech_seconds >= whole.speech_seconds:
        return False  # it would give the same words again
    if window.speech_seconds >= BRIEF_SECONDS:
        return True
    is_long_enough = window.speech_seconds >= share * SHORTEST_SECONDS
    is_checkable = stretch.reason == "crowded" or bool(stretch.may_repeat)
    return is_clear_speech(window) and (is_long_enough or is_checkable)


async def _decode_alone(
    passes: Passes, parent: Decoded, window: Window, audio: Encoding, stretch: Stretch
) -> list[Decoded]:
    spoken = parent.hypothesis.language
    is_brief = window.speech_seconds < BRIEF_SECONDS
    choices = language.for_stretch(window, audio, parent.audio, passes.options.languages, spoken)
    if stretch.reason == "unsure":
        choices.pop(spoken or "", None)  # only another language is of interest
    if not choices:
        return []
    passes.counts["retries"] += 1
    if is_brief:
        return await decode_window(passes.without_hints(), window, audio, 0, choices)
    return await decode_window(passes, window, audio, STRETCH_BUDGET, choices)


def _missing(window: Window) -> Flaw:
    is_brief = window.speech_seconds < BRIEF_SECONDS and len(utterances(window)) <= MOST_HESITATIONS
    return Flaw("brief" if is_brief else "missing", window.extent())


def _is_believable(passes: Passes, decoded: Decoded, old: Sequence[PlacedWord]) -> bool:
    """A brief sound must give surer words, unless the model has already placed some there."""
    hypothesis, limits = decoded.hypothesis, passes.thresholds
    is_brief = decoded.window.speech_seconds < BRIEF_SECONDS
    least = limits.brief_logprob if is_brief and not old else limits.low_logprob
    faults = passes.diagnose(decoded) & (Fault.UNFINISHED | Fault.NOISE)
    return hypothesis.has_words and hypothesis.logprob > least and not faults


def _is_better(new: Sequence[PlacedWord], old: Sequence[PlacedWord], stretch: Stretch) -> bool:
    if not new or is_crowded(new):
        return False
    if stretch.reason == "unsure":
        languages = [words[0].source.hypothesis.language for words in (old, new)]
        gain = mean_logprob(new) - mean_logprob(old)
        return languages[0] != languages[1] and gain > language.GAIN_FOR_A_CHANGE
    return stretch.reason == "crowded" or _letters(new) > _letters(old)


def _letters(words: Sequence[PlacedWord]) -> int:
    return sum(len(bare(each.word.text).encode()) for each in words)
