"""Let contestants take turns on parts of a set, so that a slow spell of the machine hits all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from benchmarks.corpus import Clip
from benchmarks.load import Measured

LONG_SECONDS, ONE_WORD_SECONDS = 120, 2
CLIENTS = 16
CLIPS_PER_ROUND = 40  # fewer would not keep that many clients busy


@dataclass(frozen=True)
class Work:
    parts: list[list[Clip]]  # one for each round
    clients: int

    @classmethod
    def of(cls, clips: list[Clip]) -> "Work":
        """Long recordings and one-word clips are sent one at a time."""
        typical = median(clip.seconds for clip in clips)
        is_long = typical >= LONG_SECONDS
        alone = is_long or typical < ONE_WORD_SECONDS
        per_round = 1 if is_long else CLIPS_PER_ROUND // (2 if alone else 1)
        count = max(1, len(clips) // per_round)
        return cls([clips[n::count] for n in range(count)], 1 if alone else CLIENTS)

    @property
    def clips(self) -> list[Clip]:
        return [clip for part in self.parts for clip in part]


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)  # that each round took
    texts: list[str] = field(default_factory=list)  # in the order of `Work.clips`


def take_turns(
    work: Work, contestants: dict[str, Callable[[list[Clip]], Measured]], repeats: int = 1
) -> dict[str, Result]:
    """The order is reversed in every other round."""
    results = {name: Result() for name in contestants}
    for number, part in enumerate(work.parts * repeats):
        for name in list(contestants)[:: -1 if number % 2 else 1]:
            found = contestants[name](part)
            results[name].seconds.append(found.wall_seconds)
            results[name].texts += found.texts if number < len(work.parts) else []
            print(f"  round {number + 1}, {name}: {found.speed:.1f} times real time", flush=True)
    return results


def speed_ratio(ours: Result, theirs: Result) -> str:
    """The median over the rounds, and the range."""
    ratios = sorted(b / a for a, b in zip(ours.seconds, theirs.seconds, strict=True))
    return f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
