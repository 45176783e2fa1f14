"""A model's passes for one work item: encoding, decoding and alignment.

The remedies and the coverage check are written against this, and so serve every kind of model.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from asr_server.audio.window import Window
from asr_server.messages import WorkItem
from asr_server.models.decoding.diagnose import Fault, diagnose
from asr_server.models.decoding.encoding import Encoding, Thresholds
from asr_server.models.decoding.hypothesis import Decoded, Hypothesis
from asr_server.models.decoding.language import Choices
from asr_server.models.decoding.placed import PlacedWord
from asr_server.options import Options
from asr_server.transcript import Token
from asr_server.worker.scheduler import Scheduler

if TYPE_CHECKING:
    from asr_server.models.decoding.remedies import Remedy


class Passes(ABC):
    remedies: Sequence[Remedy]  # the first that applies is taken
    thresholds: Thresholds
    aligns_roughly = False  # `place` has a cheaper way, good enough to find skipped speech
    continues_prompt = False  # the model takes its prompt for what was said just before the audio

    def __init__(self, item: WorkItem, scheduler: Scheduler, checks_coverage: bool) -> None:
        self.options, self.voted, self._follows = item.options, item.voted, item.follows
        self.unhinted = replace(item.options, prompt="", keywords=())
        self.checks_coverage, self.gather = checks_coverage, scheduler.callers.gather
        self.hint_warnings: tuple[str, ...] = ()
        self.counts: Counter[str] = Counter()

    async def first_encoding(self, window: Window) -> Encoding:
        """It may take shortcuts that no later one does."""
        return await self.encode(window)

    @abstractmethod
    async def encode(self, window: Window, full_context: bool = False) -> Encoding: ...

    @abstractmethod
    async def first_decoding(
        self, window: Window, audio: Encoding, choices: Choices | None = None
    ) -> Decoded:
        """Decode with the caller's hints, in the language that suits the window best."""

    @abstractmethod
    async def decode(
        self,
        window: Window,
        audio: Encoding,
        options: Options,
        language: str | None,
        stop_loops: bool = True,
        most_tokens: int | None = None,
    ) -> Hypothesis: ...

    @abstractmethod
    async def place(self, decoded: Decoded, roughly: bool = False) -> list[PlacedWord] | None:
        """The words with their times, or None if the model cannot tell those."""

    @abstractmethod
    def tokens_of(self, text: str, logprob: float) -> list[Token]: ...

    def diagnose(self, decoded: Decoded) -> Fault:
        return diagnose(decoded.window, decoded.audio, decoded.hypothesis, self.thresholds)

    def hinted(self, window: Window, language: str | None) -> Options:
        """The options with the hints that apply to this window."""
        return self.options

    def continues_text(self, language: str | None) -> bool:
        """Whether the model is given words that it takes to have been spoken already."""
        return False

    def without_search(self) -> Self | None:
        """Passes that decode greedily, if these use a beam search."""
        return None

    def without_hints(self) -> Self:
        """Passes that use no hints, and share this one's rank and counts."""
        plain = copy.copy(self)
        plain.options, plain._follows = self.unhinted, None
        return plain
