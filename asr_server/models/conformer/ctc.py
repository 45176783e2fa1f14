"""A CTC head: each row has its own scores, and a token that repeats with no blank is one."""

from collections.abc import Sequence

from asr_server.audio.window import Samples
from asr_server.models.conformer.search import Choices, Path, Step, Wanted, allowed, choices


class CtcHead:
    """Its state is the last row's token."""

    def __init__(self, blank: int) -> None:
        self._blank = blank

    def prepared(self, output: Samples) -> list[Choices]:
        return list(map(choices, output))  # all of a window's scores take 25 MB

    def first_state(self) -> int:
        return self._blank

    def steps(self, paths: Sequence[tuple[Wanted, Path]]) -> list[list[Step]]:
        return [
            [
                Step(None if token in (self._blank, path.state) else token, logprob, 1, token)
                for token, logprob in allowed(wanted.rows[path.row], wanted.banned, self._blank)
            ]
            for wanted, path in paths
        ]
