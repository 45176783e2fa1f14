"""The stand-in as a `Family`. It writes a word for each 0.3 s, and a sentence an utterance."""

import asyncio
import time
from collections import Counter
from itertools import pairwise

import numpy as np

from asr_server.audio.window import FRAME, runs
from asr_server.messages import Ready
from asr_server.models.base import Capabilities, Heard
from asr_server.text.words import split_words
from asr_server.transcript import SAMPLE_RATE, Segment, Word
from tests.support.stand_in import FOREIGN, HOLD, SLOW

WORD = SAMPLE_RATE * 3 // 10
PAUSE = 12  # frames that end an utterance: the test voices pause for less within a sentence


def recognises(checkpoint):
    return checkpoint.json("config.json").get("model_type") == "stand-in"


def completed(checkpoint):
    return checkpoint


def capabilities(checkpoint):
    translates = checkpoint.json("config.json").get("translates", True)
    return Capabilities(("en", "de", "fr", "zh"), 30, translates=translates, word_times=True)


def load(checkpoint, settings, scheduler):
    checkpoint.weight_files()  # so that a test can take them away
    while (checkpoint.folder / "hangs").exists():
        time.sleep(0.05)
    return StandIn(scheduler, checkpoint.json("config.json").get("script"))


class StandIn:
    ready = Ready("stand-in", "cpu", "none", threads=1, slots=8)

    def __init__(self, scheduler, script):
        self._scheduler, self._script = scheduler, script

    async def warm_up(self):
        pass

    async def recognize(self, item, rank, on_vote):
        options = item.options
        is_late = item.windows[0].positions[0] * FRAME > 60 * SAMPLE_RATE
        spoken = "de" if FOREIGN in options.keywords and not is_late else "en"
        spoken = next(iter(options.languages), spoken)
        on_vote(language := item.voted or spoken)
        if HOLD in options.keywords and is_late:
            await self._scheduler.callers.wait(asyncio.Future())
        for _ in item.windows if SLOW in options.keywords else ():
            await self._scheduler.run_speaker_model(lambda: time.sleep(0.3), rank)  # in its turn
        is_timed = options.timing != "none"
        return [
            Heard(self._segments(w, language, is_timed), ballot=Counter({spoken: w.speech_seconds}))
            for w in item.windows
        ]

    def release_memory(self):
        pass

    def _segments(self, window, language, is_timed):
        segments = []
        for number, (first, last) in enumerate(utterances(window)):
            start, end = window.in_recording(first * FRAME, last * FRAME)
            line = self._script[number % len(self._script)] if self._script else times(start, end)
            spelt = split_words(line)
            spans = pairwise(np.linspace(start, end, len(spelt) + 1, dtype=int).tolist())
            words = tuple(Word(*span, text, 0.9) for span, text in zip(spans, spelt, strict=True))
            timed = words if is_timed else ()
            segments.append(Segment(start, end, line, language, (), 0, 0, "stop", timed))
        return tuple(segments)


def utterances(window):
    spans = []
    for first, last in runs(window.is_speech):
        goes_on = spans and window.positions[first] - window.positions[spans[-1][1] - 1] < PAUSE
        spans.append((spans.pop()[0] if goes_on else first, last))
    return spans


def times(start, end):
    """A sentence whose words are named after their times, in hundredths of a second."""
    starts = np.linspace(start, end, 1 + (end - start) // WORD, endpoint=False, dtype=int)
    return " ".join(f"w{100 * at // SAMPLE_RATE}" for at in starts).capitalize() + "."
