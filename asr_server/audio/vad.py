"""The probability of speech in each frame, from Silero VAD."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr_server.audio.mix import SILENCE_LEVEL, at_speech_level, loud_level
from asr_server.audio.window import FRAME, Samples, frame_levels, framed
from asr_server.models.graphs.sessions import Session
from asr_server.system.machine import usable_cores
from asr_server.system.portable import after_fork
from asr_server.transcript import SAMPLE_RATE

AT_ONCE = min(8, max(1, usable_cores() // 2))  # blocks, over all recordings

_CONTEXT = 64  # samples before each frame that the model also sees
_MODEL_FILE = "silero_vad_16k_sequence.onnx"  # its package is not imported, since it loads torch
_LONG_SAMPLES = 300 * SAMPLE_RATE  # from here on, building our own graph repays its time
_FALL_DB_PER_SECOND = 3  # how soon the gain may rise after something loud

# The model's probabilities fall to zero on a voice that repeats itself for long. So its recurrent
# state is reset every 4 s, and rebuilt from the last few frames.
_MEMORY, _LEAD_IN = 128, 10
_FRESH = np.zeros((1, 1, 128), np.float32)


@cache
def session() -> Session:
    """The detector's model on our faster graph. It holds no state, so all recordings share it."""
    from asr_server.audio import silero  # with onnx, this takes most of a second

    return Session(silero.graph(_model_file()), threads=1)


@cache
def published_session() -> Session:
    """The same model, ready at once. A command on a short file never waits for the other."""
    return Session(_model_file(), threads=1)


def _model_file() -> Path:
    """The light build has a copy of the file in place of the package."""
    if own := find_spec("asr_server_vad"):
        return Path(*own.submodule_search_locations or (), "data", _MODEL_FILE)
    return Path(str(distribution("silero-vad").locate_file(f"silero_vad/data/{_MODEL_FILE}")))


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(AT_ONCE, thread_name_prefix="vad")


after_fork(_threads.cache_clear)


class _Run(NamedTuple):
    probabilities: Samples
    hidden: Samples
    cell: Samples


class SpeechDetector:
    """A detector of speech in one recording. Feed it whole frames, until the last call."""

    def __init__(self) -> None:
        self._last: Callable[[], _Run] | None = None  # gives the state to go on from
        self._since_fresh = np.zeros((0, _CONTEXT + FRAME), np.float32)  # the frames it has seen
        self._context = np.zeros(_CONTEXT, np.float32)
        self._level, self._samples_heard = 0.0, 0

    def probabilities(self, samples: Samples) -> Samples:
        """For each frame, the probability that it holds speech."""
        return self.begin(samples, in_thread=False)()

    def begin(self, samples: Samples, in_thread: bool = True) -> Callable[[], Samples]:
        """Start on the probabilities, and return a function that waits for them.

        A block of 4 s starts from a fresh state, so several are judged at once.
        """
        silent = frame_levels(samples) < SILENCE_LEVEL
        # The model misses soft voices, so all audio is brought to one loudness first.
        fall = 10 ** (-_FALL_DB_PER_SECOND * len(samples) / SAMPLE_RATE / 20)
        self._level = max(loud_level(samples), self._level * fall, SILENCE_LEVEL)
        if silent.all():
            return lambda: np.zeros(len(silent), np.float32)
        frames = framed(at_speech_level(samples, self._level))
        contexts = np.vstack([self._context, frames[:, FRAME - _CONTEXT :]])
        self._context = contexts[-1]
        new = np.hstack([contexts[:-1], frames])
        if len(self._since_fresh) >= _MEMORY:
            self._last = None
            unseen = self._since_fresh = np.vstack([self._since_fresh[-_LEAD_IN:], new])
        else:
            unseen, self._since_fresh = new, np.vstack([self._since_fresh, new])
        self._samples_heard += len(samples)
        is_worth_it = session.cache_info().currsize or self._samples_heard > _LONG_SAMPLES
        work = partial(_run, session() if is_worth_it else published_session(), unseen, self._last)
        self._last = run = _threads().submit(work).result if in_thread else cache(work)
        return lambda: np.where(silent, np.float32(0), run().probabilities[-len(new) :])


def _run(model: Session, frames: Samples, before: Callable[[], _Run] | None) -> _Run:
    hidden, cell = before()[1:] if before else (_FRESH, _FRESH)
    found, *state = model.run(input=frames, h=hidden, c=cell)
    return _Run(found.reshape(-1), *state)
