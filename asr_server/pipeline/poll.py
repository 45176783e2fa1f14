"""The one way in which a recording's language is judged: each window casts a ballot."""

from collections import Counter
from dataclasses import dataclass, field

ENOUGH_SECONDS = 300  # of speech, after which a wrong start is given up without hearing the rest


@dataclass
class Poll:
    # The language that windows are decoded in, unless one is surely in another. Where nobody gives
    # it, the first windows vote on it.
    chosen: str | None = None
    ballots: Counter[str] = field(default_factory=Counter)  # probable seconds of speech

    @property
    def winner(self) -> str | None:
        return max(self.ballots, key=self.ballots.__getitem__, default=None)

    @property
    def is_overturned(self) -> bool:
        """Whether the windows so far are mostly in another language than the chosen one."""
        return bool(self.chosen) and self.winner not in (None, self.chosen)

    @property
    def is_well_attended(self) -> bool:
        return self.ballots.total() >= ENOUGH_SECONDS
