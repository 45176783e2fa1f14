"""A model and an engine that sleep. Their words cover the sound, so few windows are retried."""

import json
import random
import string
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from asr_server.audio.window import FRAME, FRAMES_PER_SECOND, frame_levels
from asr_server.messages import Ready
from asr_server.models.tokens.base import Encoded, SupportsTranscription
from asr_server.models.tokens.batcher import Batcher
from asr_server.models.tokens.engine.base import Engine, Placement
from asr_server.models.tokens.prompts import DecoderSpec, Generation, Prompt
from asr_server.models.tokens.recognizer import TokenRecognizer
from asr_server.transcript import Span
from benchmarks.simulated import COUNTS

TOKENS_PER_SECOND = 4.5  # of sound, which gives Whisper's 100 or so for a window
WORDS = [
    " {}".format("".join(random.Random(n).choices(string.ascii_lowercase, k=5))).encode()
    for n in range(4096)
]
SPEC = DecoderSpec(Path(), 1, len(WORDS), 448, 1500, 1, (), cross_attention=object())


class Model(SupportsTranscription):
    decoder, hint_tokens = SPEC, 223
    vocabulary = SimpleNamespace(encode=lambda text: [])

    def __init__(self, seconds: float, counts: Counter) -> None:
        self._seconds, self._counts = seconds, counts

    def encode(self, clips, short=False):
        self._counts.update(batches=1, encodings=len(clips))
        time.sleep(self._seconds * len(clips))
        return list(map(self._encoded, clips))

    def _encoded(self, clip):
        """Each row is the frame at which a word starts."""
        levels = frame_levels(clip)
        sounding = np.flatnonzero(levels >= 0.05 * levels.max())
        starts = sounding[:: round(FRAMES_PER_SECOND / TOKENS_PER_SECOND)]
        return Encoded(torch.from_numpy(starts)[:, None].float(), languages={"en": 1, "de": 0})

    def prompt(self, audio, options, language):
        return Prompt((0,), audio.rows)

    def read(self, tokens):
        return [WORDS[token] for token in tokens], None

    def align(self, readings, roughly=False):
        self._counts.update(alignment_batches=1, alignments=len(readings))
        return [self._spans(*reading) for reading in readings]

    def _spans(self, audio, prompt, tokens, length):
        starts = (audio.rows[: len(tokens), 0].int() * FRAME).tolist()
        return [Span(start, min(length, start + 7 * FRAME)) for start in starts]


class Device(Engine):
    def __init__(self, seconds: float, slots: int, counts: Counter) -> None:
        super().__init__(SPEC, Placement("simulated", torch.device("cuda"), torch.float32), slots)
        self._seconds, self._counts = seconds, counts
        self._ending = defaultdict(dict)  # by the step, the lengths of the answers that end there
        self._running, self._has_admitted = set(), False

    def _add(self, key, prompt, sampling):
        length = min(len(prompt.rows), sampling.max_tokens)
        self._ending[self._counts["steps"] + length][key] = length
        self._running.add(key)
        self._has_admitted = True

    def _abort(self, key):
        self._running.discard(key)

    def step(self, resting=frozenset()):
        counts = self._counts
        counts.update(steps=1, admitting=self._has_admitted, filled=len(self._running))
        self._has_admitted = False
        time.sleep(self._seconds)
        ending = self._ending.pop(counts["steps"], {})
        ended = {key: _answer(length) for key, length in ending.items() if key in self._running}
        self._running -= ended.keys()
        return ended


def _answer(length: int) -> Generation:
    return Generation(tuple(random.sample(range(len(WORDS)), length)), (-0.1,) * length, "stop")


class Recognizer(TokenRecognizer):
    def __init__(self, checkpoint, settings, scheduler) -> None:
        config, counts = checkpoint.json("config.json"), Counter()
        self.model = Model(config["encoding_ms"] / 1000, counts)
        self._engine = Device(config["step_ms"] / 1000, config["slots"], counts)
        self._batcher = Batcher(self.model, self._engine, scheduler)
        self._checks_coverage = settings.check_coverage
        self.ready = Ready("simulated", "cuda", "none", 1, config["slots"])
        threading.Thread(target=_keep, args=(counts, checkpoint.folder), daemon=True).start()


def _keep(counts: Counter, folder: Path) -> None:
    while True:
        (folder / "draft").write_text(json.dumps(dict(counts)))
        (folder / "draft").replace(folder / COUNTS)
        time.sleep(0.2)
