"""Keep the words that alignment has pulled into a stretch from the speech beside it.

The first word after a skipped sentence is often timed at that sentence's start, and would be
replaced along with the stretch. Decoding the neighbouring speech alone shows where it belongs.
"""

from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.distance import Levenshtein

from asr_server.audio.mix import levelled
from asr_server.audio.window import FRAME, Window
from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.placed import PlacedWord
from asr_server.models.decoding.words import SHORTEST_WORD
from asr_server.models.stretches import Stretch
from asr_server.text.words import bare

EDGE_FRAMES = 80  # 2.6 s
MOST_STRAYS = 4  # words on each side
COMPARED_LETTERS = 16

Words = Sequence[PlacedWord]


async def strays(
    passes: Passes, parent: Decoded, stretch: Stretch, before: Words, old: Words, after: Words
) -> tuple[Words, Words]:
    """Those of the stretch's `old` words that were said before it, and those said after it."""
    window = parent.window
    start, end = window.in_recording(stretch.start * FRAME, stretch.end * FRAME)
    early: Words = ()
    late: Words = ()
    if old and after:
        heard = await _letters_in(passes, parent, window[stretch.end : stretch.end + EDGE_FRAMES])
        kept = len(old) - _count(heard, _letters(old), _letters(after))
        old, late = old[:kept], _spread(old[kept:], end, after[0].word.start)
    if old and before:
        edge = window[max(0, stretch.start - EDGE_FRAMES) : stretch.start]
        heard = await _letters_in(passes, parent, edge)
        count = _count(heard[::-1], _backwards(old), _backwards(before))
        early = _spread(old[:count], before[-1].word.end, start)
    return early, late


async def _letters_in(passes: Passes, parent: Decoded, edge: Window) -> str:
    if not edge.is_speech.any():
        return ""
    edge, spoken = levelled(edge), parent.hypothesis.language
    found = await passes.decode(edge, await passes.encode(edge), passes.unhinted, spoken)
    return (
        bare(found.text) if found.complete and found.logprob > passes.thresholds.low_logprob else ""
    )


def _count(heard: str, old: list[str], after: list[str]) -> int:
    """How many of the last `old` words, followed by `after`, open most like `heard`."""
    heard = heard[:COMPARED_LETTERS]

    def mismatch(count: int) -> int:
        return Levenshtein.distance(heard, "".join(old[len(old) - count :] + after)[: len(heard)])

    best = min(range(min(len(old), MOST_STRAYS) + 1), key=mismatch)
    return best if mismatch(best) < len(heard) / 2 else 0


def _letters(words: Words) -> list[str]:
    return [bare(each.word.text) for each in words]


def _backwards(words: Words) -> list[str]:
    return [letters[::-1] for letters in reversed(_letters(words))]


def _spread(words: Words, start: int, end: int) -> Words:
    step = max(SHORTEST_WORD, (end - start) // max(1, len(words)))
    return [
        replace(each, word=replace(each.word, start=start + n * step, end=start + (n + 1) * step))
        for n, each in enumerate(words)
    ]
