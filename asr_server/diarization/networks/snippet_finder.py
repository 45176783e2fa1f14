"""Cut a window into snippets of one voice each, and embed them."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Protocol

import numpy as np

from asr_server.audio.window import FRAME, Samples, Window, framed
from asr_server.diarization.cutting import cut
from asr_server.diarization.networks.campplus import CamPlusPlus
from asr_server.diarization.networks.resemblyzer import Resemblyzer
from asr_server.diarization.networks.segmentation import CHUNK, FIRST_CENTRE, STEP, Segmentation
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.errors import ModelLoadError
from asr_server.transcript import SAMPLE_RATE

CHUNK_STEP = round(5 * SAMPLE_RATE / STEP)  # frames of the segmentation
EDGE = FIRST_CENTRE - STEP // 2  # the sample at which its first frame starts
SHORTEST_EMBEDDED = SAMPLE_RATE // 5
HIDDEN_SECONDS = 0.06  # that a snippet counts for, if it is heard only under another voice
SHORTEST_CLIP = SAMPLE_RATE // 2  # a shorter one is repeated
CLIPS_AT_ONCE = 4  # more would not stay in a CPU's cache
TREBLE, MIDDLE = slice(144, 224), slice(10, 110)  # bins: 4.5 to 7 kHz, and 0.3 to 3.4 kHz
NARROW_DECIBELS = (-56, -46)  # of the one against the other: surely a telephone, and surely not


class Embedder(Protocol):
    width: int

    def __call__(self, clips: Sequence[Samples]) -> Samples: ...


_EMBEDDERS: dict[str, Callable[[Path, int], Embedder]] = {
    "campplus": CamPlusPlus,
    "resemblyzer": Resemblyzer,
}


class SnippetFinder:
    """The two networks of a speaker model: one finds each voice, and the other embeds it."""

    def __init__(self, model: SpeakerModel, threads: int) -> None:
        try:
            self._segmentation = Segmentation(model.segmentation, threads)
            self._embedder = _EMBEDDERS[model.kind](model.weights, threads)
        except Exception as error:  # pickle, protobuf and the runtime each have their own kinds
            raise ModelLoadError(
                f"The speaker model in {model.weights} and {model.segmentation} cannot be "
                f"loaded ({type(error).__name__}). Check speaker_model, or run "
                "`asr-server download speakers` to replace a damaged file."
            ) from error

    def snippets(self, window: Window) -> Snippets:
        heard, weights = self._follow(window.samples)
        voices = _joined(heard, weights)[: len(window.samples[EDGE:]) // STEP]
        steps = window.samples[EDGE:][: len(voices) * STEP].reshape(-1, STEP)
        levels = np.sqrt(np.square(steps).mean(axis=1))
        resumes = (np.flatnonzero(np.diff(window.positions) > 1) + 1) * FRAME
        joins = np.isin(np.arange(len(voices)), (resumes - EDGE) // STEP)
        if not any(cut(voices > 0.5, levels, joins)):  # the window holds something, such as a song
            for start, end in window.speech():
                voices[start // STEP : end // STEP] = (1, 0, 0)
        found = sorted(cut(voices > 0.5, levels, joins))
        is_alone = (voices > 0.5).sum(axis=1) == 1
        clips = [steps[a:b][is_alone[a:b] & (voices[a:b, v] > 0.5)].ravel() for a, b, v in found]
        seconds = np.array([len(clip) / SAMPLE_RATE for clip in clips], np.float32)
        for number, (start, end, _) in enumerate(found):
            if len(clips[number]) < SHORTEST_EMBEDDED <= (end - start) * STEP:
                clips[number], seconds[number] = steps[start:end].ravel(), HIDDEN_SECONDS
        spans = [window.in_recording(a * STEP + EDGE, b * STEP + EDGE) for a, b, _ in found]
        return Snippets(
            np.array(spans, np.int64).reshape(-1, 2),
            seconds,
            np.array([len(c) >= SHORTEST_EMBEDDED and _narrowness(c) for c in clips], np.float32),
            self._embed(clips).astype(np.float16),
            _links(found, voices, heard).astype(np.float16),
        )

    def _follow(self, audio: Samples) -> tuple[Samples, Samples]:
        """Each chunk's voices (chunks, frames, 3), and its weight at each frame: 0 outside it."""
        last = max(0, -(-(len(audio) - CHUNK) // STEP))
        starts = np.linspace(0, last, -(-last // CHUNK_STEP) + 1).round().astype(int)
        padded = np.pad(audio, (0, CHUNK))
        chunks = np.stack([padded[start * STEP : start * STEP + CHUNK] for start in starts])
        found = self._segmentation(chunks)
        length = found.shape[1]
        heard = np.zeros((len(starts), last + length, 3), np.float32)
        weights = np.zeros(heard.shape[:2], np.float32)
        for number, start in enumerate(starts):
            heard[number, start : start + length] = found[number]
            weights[number, start : start + length] = np.hamming(length)
        return heard, weights

    def _embed(self, clips: list[Samples]) -> Samples:
        usable = [number for number, clip in enumerate(clips) if len(clip) >= SHORTEST_EMBEDDED]
        embeddings = np.zeros((len(clips), self._embedder.width), np.float32)
        for first in range(0, len(usable), CLIPS_AT_ONCE):
            numbers = usable[first : first + CLIPS_AT_ONCE]
            some = [np.tile(clips[n], -(-SHORTEST_CLIP // len(clips[n]))) for n in numbers]
            embeddings[numbers] = np.nan_to_num(self._embedder(some))
        lengths = np.linalg.norm(embeddings, axis=1, keepdims=True)
        return np.asarray(embeddings / np.maximum(lengths, 1e-12))


@cache
def loaded(model: SpeakerModel, threads: int) -> SnippetFinder:
    return SnippetFinder(model, threads)


def _joined(heard: Samples, weights: Samples) -> Samples:
    """(frames, 3): the voices of all chunks. Each numbers its own, so they are matched first."""
    total = heard[0] * weights[0, :, None]
    for voices, weight in zip(heard[1:], weights[1:], strict=True):
        agreement = total.T @ voices
        order = max(permutations(range(3)), key=lambda order: agreement[:, order].trace())
        total += voices[:, order] * weight[:, None]
    return np.asarray(total / weights.sum(axis=0)[:, None])


def _narrowness(clip: Samples) -> float:
    """From 0 to 1: how surely the clip lacks the treble of speech. Steady hiss is no treble."""
    power = np.square(np.abs(np.fft.rfft(framed(clip)[:-1] * np.hanning(FRAME))))
    treble, middle = power[:, TREBLE].sum(axis=1), power[:, MIDDLE].sum(axis=1)
    share = max(0, treble.mean() - 1.5 * treble.min()) / (middle.mean() + 1e-20)
    return float(np.interp(10 * np.log10(share + 1e-20), NARROW_DECIBELS, (1, 0)))


def _links(found: list[tuple[int, int, int]], voices: Samples, heard: Samples) -> Samples:
    """The mean verdict of the chunks that hold both snippets."""
    votes = np.zeros((len(found), len(found)), np.float32)
    voters = np.zeros_like(votes)
    for chunk in heard:
        shares = np.zeros((len(found), 3), np.float32)  # of the chunk's voices in each snippet
        for share, (start, end, voice) in zip(shares, found, strict=True):
            others = np.delete(voices[start:end], voice, axis=1).max(axis=1)
            share[:] = (1 - others) @ chunk[start:end] / (end - start)
        presence = shares.sum(axis=1)
        votes += 2 * shares @ shares.T - np.outer(presence, presence)
        voters += np.outer(presence, presence)
    np.fill_diagonal(votes, 0)
    return np.asarray(votes / np.maximum(voters, 1))
