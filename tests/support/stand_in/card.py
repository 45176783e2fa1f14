"""The stand-in as a `Family`. It writes a word for each 0.3 s, and a sentence an utterance."""

from collections import Counter
from itertools import pairwise

import numpy as np

from asr_server.audio.window import FRAME
from asr_server.messages import Ready
from asr_server.models.base import Capabilities, Heard
from asr_server.models.stretches import utterances
from asr_server.transcript import SAMPLE_RATE, Segment, Word

WORD = SAMPLE_RATE * 3 // 10


def recognises(checkpoint):
    return checkpoint.json("config.json").get("model_type") == "stand-in"


def completed(checkpoint):
    return checkpoint


def capabilities(checkpoint):
    return Capabilities(("en", "de", "fr", "zh"), 30, translates=True, word_times=True)


def load(checkpoint, settings, scheduler):
    return StandIn()


class StandIn:
    ready = Ready("stand-in", "cpu", "none", threads=1, slots=8)

    async def warm_up(self):
        pass

    async def recognize(self, item, rank, on_vote):
        on_vote(language := next(iter(item.options.languages), "en"))
        return [heard(window, language, item.options.timing != "none") for window in item.windows]

    def release_memory(self):
        pass


def heard(window, language, is_timed):
    """Each word is named after its time, in tenths of a second."""
    segments = []
    for first, last in utterances(window):
        start, end = window.in_recording(first * FRAME, last * FRAME)
        edges = np.linspace(start, end, 2 + (end - start) // WORD, dtype=int).tolist()
        spelt = [f" w{10 * at // SAMPLE_RATE}" for at in edges[:-1]]
        spelt[0] = spelt[0].strip().capitalize()
        spelt[-1] += "."
        words = tuple(
            Word(*span, text, 0.9) for span, text in zip(pairwise(edges), spelt, strict=True)
        )
        timed = words if is_timed else ()
        segments.append(Segment(start, end, "".join(spelt), language, (), 0, 0, "stop", timed))
    return Heard(tuple(segments), ballot=Counter({language: window.speech_seconds}))
