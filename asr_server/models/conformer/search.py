"""Find the tokens in a window's rows, for every kind of head.

The search is greedy. It also follows a less probable token while that may spell a keyword, and
keeps that path only if the keyword is completed and its bonus makes up for the difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from asr_server.audio.window import Samples
from asr_server.models.conformer.phrases import BETWEEN_WORDS, Phrases

MARGIN = 7.0  # in log-probability. A token further below the best is ruled out, even for a keyword
MOST_CHOICES = 12  # of tokens, at one step
MOST_PATHS = 8  # at one row

Choices = list[tuple[int, float]]  # tokens and their log-probabilities, the best first


class Emitted(NamedTuple):
    token: int
    logprob: float
    start: int  # rows
    end: int


class Step(NamedTuple):
    """One way on from a path."""

    token: int | None  # None adds nothing to the text
    logprob: float
    rows: int  # that it moves on by
    state: Any  # the head's own, after the step


class Path(NamedTuple):
    state: Any
    row: int = 0
    score: float = 0
    emitted: tuple[Emitted, ...] = ()
    prefix: str = BETWEEN_WORDS  # of a keyword
    is_detour: bool = False  # it left the greedy path for a keyword that it has yet to complete


@dataclass(frozen=True, eq=False)
class Wanted:
    rows: Any  # as the head `prepared` them
    phrases: Phrases
    banned: NDArray[np.bool_]  # by token


class Head(Protocol):
    def prepared(self, output: Samples) -> Any:
        """What the search needs of the encoder's output for one window: an item for each row."""

    def first_state(self) -> Any: ...

    def steps(self, paths: Sequence[tuple[Wanted, Path]]) -> list[list[Step]]:
        """The ways on from each path, with the best first and none banned."""


def search(head: Head, spellings: Sequence[str], batch: list[Wanted]) -> list[tuple[Emitted, ...]]:
    """The windows take their steps together, so that a head's weights are read once for all."""
    beams = {wanted: [Path(head.first_state())] for wanted in batch}
    while due := [(w, path) for w, beam in beams.items() for path in _take_hindmost(beam, w)]:
        for (wanted, path), steps in zip(due, head.steps(due), strict=True):
            tried = steps if wanted.phrases else steps[:1]
            found = (_taken(path, step, steps[0], wanted.phrases, spellings) for step in tried)
            beams[wanted] += filter(None, found)
    return [_best_ended(beam, wanted.phrases).emitted for wanted, beam in beams.items()]


def choices(scores: Samples) -> Choices:
    """The tokens that are near enough to the best to matter."""
    [near] = np.nonzero(scores >= scores.max() - MARGIN)
    near = near[np.argsort(-scores[near], kind="stable")]
    logprobs = scores[near] - np.logaddexp.reduce(scores[near])
    return list(zip(near[:MOST_CHOICES].tolist(), logprobs[:MOST_CHOICES].tolist(), strict=True))


def allowed(found: Choices, banned: NDArray[np.bool_], blank: int) -> Choices:
    return [choice for choice in found if not banned[choice[0]]] or [(blank, -MARGIN)]


def _taken(
    path: Path, step: Step, best: Step, phrases: Phrases, spellings: Sequence[str]
) -> Path | None:
    """The path after the step. None for a detour that has missed its keyword."""
    emitted, prefix, earned = path.emitted, path.prefix, 0.0
    is_detour = path.is_detour or step is not best
    if step.token is not None:
        # A keyword's token counts as being as sure as the one that it displaces.
        emitted += (Emitted(step.token, best.logprob, path.row, path.row + max(1, step.rows)),)
    if step.token is not None and phrases:
        prefix, earned, is_broken = phrases.after(prefix, spellings[step.token])
        if path.is_detour and is_broken and not earned and path.prefix != BETWEEN_WORDS:
            return None
        is_detour = (is_detour and not earned) or step is not best
    # A detour may complete a keyword, but may not be taken only to end a word where one does.
    completes = earned and not phrases.after(path.prefix, " ")[1]
    if is_detour and not phrases.hopes[prefix] and not completes:
        return None
    is_detour = is_detour and bool(phrases.hopes[prefix])
    score = path.score + step.logprob + earned
    return Path(step.state, path.row + step.rows, score, emitted, prefix, is_detour)


def _take_hindmost(beam: list[Path], wanted: Wanted) -> list[Path]:
    """Remove the paths that are furthest behind, and return those that are worth following."""
    row = min(path.row for path in beam)
    if row >= len(wanted.rows):
        return []
    hindmost = sorted((path for path in beam if path.row == row), key=lambda path: -path.score)
    settled = max((path for path in beam if not path.is_detour), key=lambda path: path.score)
    beam[:] = [path for path in beam if path.row != row]
    hopes = wanted.phrases.hopes
    kept: dict[object, Path] = {}
    for path in hindmost:
        if path is settled or path.score + hopes[path.prefix] > settled.score:
            kept.setdefault((path.prefix, path.is_detour, path.state), path)
    return sorted(kept.values(), key=lambda path: path is not settled)[:MOST_PATHS] or (
        _take_hindmost(beam, wanted)
    )


def _best_ended(beam: list[Path], phrases: Phrases) -> Path:
    ended = ((path, phrases.after(path.prefix, " ")[1]) for path in beam)
    kept = ((path.score + earned, path) for path, earned in ended if earned or not path.is_detour)
    return max(kept, key=lambda pair: pair[0])[1]
