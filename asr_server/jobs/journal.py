"""A lease that keeps each finished window on disk, so that a job goes on from where it was."""

import hashlib
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from asr_server import __version__
from asr_server.diarization.snippets import Snippets
from asr_server.jobs.threads import blocking
from asr_server.messages import Outcome, WorkItem
from asr_server.pool.model import Lease
from asr_server.transcript import Segment

# A crash costs the windows in flight: five minutes of audio, or on a fast device this much work.
WINDOWS_AT_RISK, SECONDS_AT_RISK = 10, 10


class _Stored(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )


class _Window(_Stored):
    segments: tuple[Segment, ...]
    warnings: tuple[str, ...]
    wordless: tuple[str, ...]
    ballot: dict[str, float]
    voices: dict[str, tuple[str, tuple[int, ...], bytes]] | None  # an array's type, shape and data


class _Entry(_Stored):
    votes: list[str | None]
    windows: list[_Window]


class Journal:
    def __init__(self, folder: Path, lease: Lease) -> None:
        self._folder, self._revision, self._lease = folder, lease.revision, lease
        self._finished: deque[float] = deque()  # when each recent window was

    @property
    def share(self) -> int:
        while self._finished and self._finished[0] < time.monotonic() - SECONDS_AT_RISK:
            self._finished.popleft()
        return min(self._lease.share, max(WINDOWS_AT_RISK, len(self._finished)))

    @property
    def ahead(self) -> int:
        return self._lease.ahead

    async def run(
        self, item: WorkItem, on_vote: Callable[[str | None], None]
    ) -> tuple[Outcome, ...]:
        file = self._folder / f"{self._key(item)}.json"
        with suppress(OSError, ValueError):  # it is absent, or was cut off
            entry = _Entry.model_validate_json(await blocking(file.read_bytes))
            for language in entry.votes:
                on_vote(language)
            return tuple(map(_outcome, entry.windows))
        votes = []

        def note_vote(language: str | None) -> None:
            votes.append(language)
            on_vote(language)

        outcomes = await self._lease.run(item, note_vote)
        self._finished.append(time.monotonic())
        entry = _Entry(votes=votes, windows=list(map(_window, outcomes)))
        with suppress(OSError):  # a full disk costs only the means to go on after a crash
            await blocking(file.write_bytes, entry.model_dump_json().encode())
        return outcomes

    def _key(self, item: WorkItem) -> str:
        """Another release, model or preset finds nothing, so one text never mixes two."""
        voices = item.speaker_model and (item.speaker_model.kind, *Snippets.__annotations__)
        digest = hashlib.sha256(
            repr((__version__, self._revision, item.options, item.voted, voices)).encode()
        )
        for window in item.windows:
            digest.update(repr(window.channel).encode() + window.positions.tobytes())
        return digest.hexdigest()[:32]


def _window(outcome: Outcome) -> _Window:
    arrays = outcome.voices and {
        name: (array.dtype.str, array.shape, array.tobytes())
        for name, array in vars(outcome.voices).items()
    }
    return _Window.model_validate(vars(outcome) | {"voices": arrays})


def _outcome(window: _Window) -> Outcome:
    outcome = Outcome(window.segments, window.warnings, Counter(), window.wordless)
    outcome = replace(outcome, ballot=Counter(window.ballot))
    arrays = {
        name: np.frombuffer(data, kind).reshape(shape)
        for name, (kind, shape, data) in (window.voices or {}).items()
    }
    return replace(outcome, voices=Snippets(**arrays)) if arrays else outcome
