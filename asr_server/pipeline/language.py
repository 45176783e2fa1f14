"""A recording's language alone, from a few windows that are spread over all of it."""

from collections import Counter
from contextlib import aclosing
from dataclasses import replace
from typing import Any, BinaryIO

from asr_server.audio.recording import Recording
from asr_server.audio.window import Window
from asr_server.errors import NotUnderstood
from asr_server.options import Options
from asr_server.pipeline.flow import Flow
from asr_server.pipeline.poll import Poll
from asr_server.pool.model import Model
from asr_server.transcript import Transcript

MOST_PLACES = 16  # and a long recording has at least half as many


async def detect_language(
    model: Model, file: BinaryIO, options: Options
) -> tuple[str | None, float]:
    """The language with the most speech, and its share of that. None where nobody speaks."""
    # With every language as a candidate, each window chooses its own.
    candidates = options.languages or model.capabilities.languages
    plain = Options(audio_track=options.audio_track, priority=options.priority)
    sample = _Sample(file, plain, model.capabilities.window_seconds, model.limits)
    poll, spoken, not_understood = Poll(), Counter[str](), list[str]()
    async with model.lease(options.priority) as lease:
        flow = Flow(sample, replace(plain, languages=candidates), lease, poll=poll)
        async with aclosing(flow.outcomes()) as outcomes:
            async for _, outcome in outcomes:
                spoken += Transcript(outcome.segments, 0).spoken
                not_understood += outcome.not_understood
    model.reading_seconds += sample.pace.seconds
    if not_understood and not spoken:
        raise NotUnderstood(not_understood[0])
    if not spoken:
        return None, 0
    # A model that casts no ballots names the language of each segment.
    tally = Counter({code: poll.ballots[code] for code in candidates}) if poll.ballots else spoken
    [(language, most)] = tally.most_common(1)
    return language, most / tally.total()


class _Sample(Recording):
    """Of each of some equal runs of windows, only the one with the most speech."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._best: list[Window] = []
        self._seen, self._run = 0, 1

    def read(self) -> list[Window] | None:
        if (windows := super().read()) is None:
            best, self._best = self._best, []
            return best or None
        for window in windows:
            if self._seen == MOST_PLACES * self._run:
                self._best = list(map(_fuller, self._best[::2], self._best[1::2]))
                self._run *= 2
            self._best.append(
                _fuller(self._best.pop(), window) if self._seen % self._run else window
            )
            self._seen += 1
        return []


def _fuller(one: Window, other: Window) -> Window:
    return max(one, other, key=lambda window: window.speech_seconds * window.speech_confidence)
