"""The seam between the program and a model: windows of speech go in, and timed words come out.

Importing this loads no runtime.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from asr_server.models.flaws import Flaw
from asr_server.transcript import Segment

if TYPE_CHECKING:
    from asr_server.messages import Ready, WorkItem
    from asr_server.models.checkpoints.checkpoint import Checkpoint
    from asr_server.settings import Settings
    from asr_server.worker.scheduler import Rank, Scheduler


@dataclass(frozen=True)
class Capabilities:
    """What a checkpoint can do, read from its files without loading it."""

    languages: tuple[str, ...]
    window_seconds: float  # the most audio that it takes at once
    translates: bool = False
    word_times: bool = False
    itn_switch: bool = False  # it can be told to leave numbers as words
    takes_prompt: bool = True  # and a temperature, as only a text decoder can
    takes_penalties: bool = False  # those of sampling
    default_language: str | None = None  # for checkpoints that were trained on one
    writes_cache: bool = (
        False  # its first load derives files, so it needs a cache that it can write
    )


@dataclass(frozen=True)
class Heard:
    """What a model makes of one window."""

    segments: tuple[Segment, ...] = ()  # on the recording's timeline
    flaws: tuple[Flaw, ...] = ()
    ballot: Counter[str] = field(default_factory=Counter)  # probable seconds in each language
    ends_in_filler: bool = False  # which may have been left out
    # These two concern a whole work item, and come with its first window.
    warnings: tuple[str, ...] = ()  # about options that were not applied in full
    counts: Counter[str] = field(default_factory=Counter)  # tokens, retries and finish reasons


class Recognizer(Protocol):
    """A loaded model, in its worker process."""

    ready: Ready  # where it runs, and how many windows it takes at once

    async def warm_up(self) -> None:
        """Run once, before any work. Raise ModelLoadError if the model cannot compute."""

    async def recognize(
        self, item: WorkItem, rank: Rank, on_vote: Callable[[str | None], None]
    ) -> list[Heard]:
        """One result for each of the item's windows. It may wait only for the scheduler.

        Call `on_vote` once with the language of these windows, or None where each must find its
        own. The rest of the recording waits for that.
        """

    def release_memory(self) -> None:
        """Give spare memory back. Called when there has been no work for a while."""


class Family(Protocol):
    """The module `card` of a family's folder. The front process imports it."""

    __name__: str

    def recognises(self, checkpoint: Checkpoint) -> bool: ...

    def completed(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint, with any file that it lacks found or fetched."""

    def capabilities(self, checkpoint: Checkpoint) -> Capabilities: ...

    def load(self, checkpoint: Checkpoint, settings: Settings, scheduler: Scheduler) -> Recognizer:
        """Load the model, in the worker. Only this function may import a runtime."""
