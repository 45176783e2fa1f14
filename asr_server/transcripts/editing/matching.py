"""Match two runs of words, where either may have long stretches that the other lacks."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

# Runs of so many equal words are trusted. Shorter ones only where the rest is too large to search.
ANCHOR_LENGTHS = (8, 3)
MOST_CELLS = 40_000
# A gap costs more to open than to extend, so a skipped paragraph is not mined for its "the"s.
GAP_OPENING, GAP_WORD, SUBSTITUTION = 0.8, 0.5, 1.2
MOST_IMBALANCE = 3  # in words, between two wordings of the same speech


class Block(NamedTuple):
    old: range
    new: range
    is_equal: bool = False


def match(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    """Blocks that cover both in order. A block with an empty range has extra words."""
    found = _match(old, new, Block(range(len(old)), range(len(new))), ANCHOR_LENGTHS)
    blocks = []
    for is_equal, run in groupby(found, lambda block: block.is_equal):
        parts = list(run)
        whole = _joined(parts)
        if is_equal or abs(len(whole.old) - len(whole.new)) <= MOST_IMBALANCE:
            blocks.append(whole)
        else:
            kinds = groupby(parts, lambda block: (not block.old, not block.new))
            blocks += [_joined(list(alike)) for _, alike in kinds]
    return [block for block in blocks if block.old or block.new]


def as_rewordings(blocks: Sequence[Block]) -> Iterator[Block]:
    """The blocks, with extra words on both sides at one place taken for the same speech."""
    for is_extra, run in groupby(blocks, lambda block: not block.old or not block.new):
        parts = list(run)
        yield from [_joined(parts)] if is_extra else parts


def _joined(blocks: Sequence[Block]) -> Block:
    first, last = blocks[0], blocks[-1]
    old, new = range(first.old.start, last.old.stop), range(first.new.start, last.new.stop)
    return Block(old, new, first.is_equal)


def _match(
    old: Sequence[str], new: Sequence[str], within: Block, lengths: Sequence[int]
) -> Iterator[Block]:
    ours, theirs = within.old, within.new
    left, right = old[ours.start : ours.stop], new[theirs.start : theirs.stop]
    if lengths != ANCHOR_LENGTHS and len(left) * len(right) <= MOST_CELLS:
        for (a, b), (c, d) in _cheapest_steps(left, right):
            yield Block(ours[a:b], theirs[c:d], left[a:b] == right[c:d])
    elif not lengths:  # they have nothing in common
        yield from (Block(ours, theirs[:0]), Block(ours[len(ours) :], theirs))
    else:
        a = b = 0
        for run in _anchors(left, right, lengths[0]):
            between = Block(ours[a : run.old.start], theirs[b : run.new.start])
            yield from _match(old, new, between, lengths[1:])
            a, b = run.old.stop, run.new.stop
            yield Block(ours[run.old.start : a], theirs[run.new.start : b], True)
        yield from _match(old, new, Block(ours[a:], theirs[b:]), lengths[1:])


def _anchors(old: Sequence[str], new: Sequence[str], length: int) -> Iterator[Block]:
    """Runs of so many equal words, in order.

    Phrases of that length are matched, since single words would be found all over a long text.
    """
    phrases = (
        [" ".join(side[n : n + length]) for n in range(len(side) - length + 1)]
        for side in (old, new)
    )
    a = b = 0
    for run in Indel.editops(*phrases).as_matching_blocks():
        taken, size = max(0, a - run.a, b - run.b), run.size + length - 1
        if run.size:  # an empty one ends the list
            a, b = run.a + size, run.b + size
            yield Block(range(run.a + taken, a), range(run.b + taken, b), True)


def _cheapest_steps(
    old: Sequence[str], new: Sequence[str]
) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Gotoh's alignment. A step takes a word of both, of the old alone, or of the new alone."""
    moves = ((1, 1), (1, 0), (0, 1))
    # By the words taken and the last move: the least cost, and the move before.
    best = {(0, 0): {0: (0.0, 0)}}
    for i in range(len(old) + 1):
        for j in range(not i, len(new) + 1):
            best[i, j] = cell = {}
            for move, (down, across) in enumerate(moves):
                if before := best.get((i - down, j - across)):
                    step = GAP_WORD if move else _substitution(old[i - 1], new[j - 1])
                    cell[move] = min(
                        (cost + step + GAP_OPENING * (move not in (0, last)), last)
                        for last, (cost, _) in before.items()
                    )
    i, j, steps = len(old), len(new), []
    move = min(best[i, j], key=best[i, j].__getitem__)
    while i or j:
        down, across = moves[move]
        steps.append(((i - down, i), (j - across, j)))
        move, i, j = best[i, j][move][1], i - down, j - across
    return steps[::-1]


def _substitution(old: str, new: str) -> float:
    return 0 if old == new else SUBSTITUTION * (1 + Levenshtein.normalized_distance(old, new)) / 2
