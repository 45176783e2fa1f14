"""The messages between the front process and a worker, over a private socket pair."""

import itertools
import pickle
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from asr_server.audio.window import Window
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.errors import AsrError
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.options import Options
from asr_server.settings import Settings
from asr_server.system.gpu import Card
from asr_server.transcript import Segment

HEADER = struct.Struct("!Q")  # the length of the pickle that follows
_IDS = itertools.count()
# In a warning. Journals and batch records store those, so keep the words as they are.
LEFT_OUT = "was left out: it is unclear, or in a language that no model here knows"


def packed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(body)) + body


@dataclass(frozen=True)
class Load:
    family: str  # the name of its module
    checkpoint: Checkpoint
    settings: Settings
    card: Card | None = None  # the GPU that this process is pinned to
    turns: Path | None = None  # the folder through which workers take turns on the CPU


@dataclass(frozen=True)
class Ready:
    engine: str
    device: str
    dtype: str
    threads: int
    slots: int


@dataclass(frozen=True)
class WorkItem:
    """One window, or the first few of a recording when they are to vote on its language."""

    windows: tuple[Window, ...]
    options: Options
    voted: str | None  # the recording's language, once the vote has been held
    backlog: float = 0  # seconds of the same recording that are in flight before these
    follows: Segment | None = None  # in live speech, what was said a moment before
    bulk: bool = False  # more of the recording follows, and nobody waits for these alone
    transcribe: bool = True
    is_first_opinion: bool = False  # another model will be asked wherever the text is doubtful
    speaker_model: SpeakerModel | None = None  # given where the voices are wanted
    id: int = field(default_factory=_IDS.__next__)

    def anew(self) -> "WorkItem":
        """A copy with an id of its own, since one worker may be sent both."""
        return replace(self, id=next(_IDS))

    @property
    def seconds(self) -> float:
        return sum(window.seconds for window in self.windows)


@dataclass(frozen=True)
class Pulse:
    """A heartbeat, sent every second by the loop that drives the model. A hang stops it."""

    stage_seconds: dict[str, float]  # since the last one
    has_gone_idle: bool = False  # and has given its memory back


@dataclass(frozen=True)
class Cancel:
    id: int


@dataclass(frozen=True)
class Voted:
    """Sent once an item is encoded, so that the rest of the recording need not wait for text."""

    id: int
    language: str | None


@dataclass(frozen=True)
class Outcome:
    segments: tuple[Segment, ...] = ()
    warnings: tuple[str, ...] = ()
    counts: Counter[str] = field(default_factory=Counter)
    wordless: tuple[str, ...] = ()  # the times of brief sounds that may be speech, and have no text
    voices: Snippets | None = None  # of the whole window
    ballot: Counter[str] = field(default_factory=Counter)  # probable seconds in each language
    is_doubted: bool = False  # a partial result, of the kind that gets a second opinion when final
    ends_in_filler: bool = False  # which may have been left out

    @property
    def not_understood(self) -> list[str]:
        """The warnings about speech that was left out for want of a model."""
        return [warning for warning in self.warnings if LEFT_OUT in warning]

    def __add__(self, later: "Outcome") -> "Outcome":
        return Outcome(
            self.segments + later.segments,
            self.warnings + later.warnings,
            self.counts + later.counts,
            self.wordless + later.wordless,
            self.voices or later.voices,
            self.ballot or later.ballot,
            self.is_doubted or later.is_doubted,
            later.ends_in_filler or (self.ends_in_filler and not later.segments),
        )


def wordless_warnings(times: Sequence[str]) -> list[str]:
    """One warning for all of a recording's brief sounds, whose number would bury other warnings."""
    warning = (
        'These brief sounds have no text. Most are hesitations such as "um", but some may be '
        "words: "
    )
    return [f"{warning}{', '.join(times)}."] if times else []


@dataclass(frozen=True)
class Done:
    id: int
    result: tuple[Outcome, ...] | AsrError  # an outcome for each of the item's windows
