"""Cut a window into snippets of one voice each, and embed them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, permutations
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from asr_server.audio.window import Samples, Window, runs
from asr_server.diarization.networks.campplus import CamPlusPlus
from asr_server.diarization.networks.resemblyzer import Resemblyzer
from asr_server.diarization.networks.segmentation import CHUNK, FIRST_CENTRE, STEP, Segmentation
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.errors import ModelLoadError, out_of_gpu_memory
from asr_server.transcript import SAMPLE_RATE

_PER_SECOND = SAMPLE_RATE / STEP  # frames of the segmentation
CHUNK_STEP = round(5 * _PER_SECOND)
LONGEST_SNIPPET, SHORTEST_SNIPPET = round(3 * _PER_SECOND), round(0.1 * _PER_SECOND)
LONGEST_PAUSE = round(0.25 * _PER_SECOND)  # inside a snippet
SHORTEST_EMBEDDED = round(0.2 * _PER_SECOND)
SHORTEST_CLIP = SAMPLE_RATE // 2  # a shorter one is repeated
CLIPS_AT_ONCE = {"cpu": 4, "cuda": 64}  # more would not stay in a CPU's cache

Mask = NDArray[np.bool_]


class Embedder(Protocol):
    width: int

    def __call__(self, clips: Sequence[Tensor]) -> Tensor: ...


_EMBEDDERS: dict[str, Callable[[Path, torch.device], Embedder]] = {
    "campplus": CamPlusPlus,
    "resemblyzer": Resemblyzer,
}


class SnippetFinder:
    """The two networks of a speaker model: one finds each voice, and the other embeds it."""

    def __init__(self, model: SpeakerModel, device: torch.device) -> None:
        self._device = device
        try:
            self._segmentation = Segmentation(model.segmentation, device)
            self._embedder = _EMBEDDERS[model.kind](model.weights, device)
        except Exception as error:  # pickle, protobuf and torch each have their own kinds
            raise ModelLoadError(
                out_of_gpu_memory(error)
                or f"The speaker model in {model.weights} and {model.segmentation} cannot be "
                f"loaded ({type(error).__name__}). Check speaker_model, or run "
                "`asr-server download speakers` to replace a damaged file."
            ) from error

    @torch.inference_mode()
    def snippets(self, window: Window) -> Snippets:
        audio = torch.tensor(window.samples, device=self._device)
        heard, weights = self._follow(audio)
        voices = _joined(heard, weights)[: max(0, (len(audio) - FIRST_CENTRE) // STEP + 1)]
        if not any(_cut(voices > 0.5)):  # the window is known to hold something, such as a song
            for start, end in window.speech():
                voices[start // STEP : end // STEP] = (1, 0, 0)
        speaks = voices > 0.5
        alone = speaks & (speaks.sum(axis=1, keepdims=True) == 1)
        found = sorted(_cut(speaks))
        own = np.zeros((len(found), heard.shape[1]), bool)  # the frames that stand for each
        for frames, (start, end, voice) in zip(own, found, strict=True):
            frames[start:end] = alone[start:end, voice]
        edge = FIRST_CENTRE - STEP // 2
        spans = [window.in_recording(a * STEP + edge, b * STEP + edge) for a, b, _ in found]
        return Snippets(
            np.array(spans, np.int64).reshape(-1, 2),
            (own.sum(axis=1) / _PER_SECOND).astype(np.float32),
            self._embed(F.pad(audio[edge:], (0, CHUNK)), own),
            _links(found, voices, heard),
        )

    def _follow(self, audio: Tensor) -> tuple[Samples, Samples]:
        """Each chunk's voices (chunks, frames, 3), and its weight at each frame: 0 outside it."""
        last = max(0, -(-(len(audio) - CHUNK) // STEP))
        starts = np.linspace(0, last, -(-last // CHUNK_STEP) + 1).round().astype(int)
        padded = F.pad(audio, (0, CHUNK))
        chunks = torch.stack([padded[start * STEP : start * STEP + CHUNK] for start in starts])
        found = self._segmentation(chunks).cpu().numpy()
        length = found.shape[1]
        heard = np.zeros((len(starts), last + length, 3), np.float32)
        weights = np.zeros(heard.shape[:2], np.float32)
        for number, start in enumerate(starts):
            heard[number, start : start + length] = found[number]
            weights[number, start : start + length] = np.hamming(length)
        return heard, weights

    def _embed(self, audio: Tensor, own: Mask) -> Samples:
        steps = audio[: own.shape[1] * STEP].view(-1, STEP)
        usable = np.flatnonzero(own.sum(axis=1) >= SHORTEST_EMBEDDED)
        clips = [steps[np.flatnonzero(own[number])].flatten() for number in usable]
        clips = [clip.repeat(-(-SHORTEST_CLIP // len(clip))) for clip in clips]
        count = CLIPS_AT_ONCE[self._device.type]
        embeddings = np.zeros((len(own), self._embedder.width), np.float32)
        for first in range(0, len(clips), count):
            found = F.normalize(self._embedder(clips[first : first + count]))
            embeddings[usable[first : first + count]] = found.nan_to_num().cpu().numpy()
        return embeddings


@cache
def loaded(model: SpeakerModel, device: str) -> SnippetFinder:
    return SnippetFinder(model, torch.device(device))


def _joined(heard: Samples, weights: Samples) -> Samples:
    """(frames, 3): the voices of all chunks. Each numbers its own, so they are matched first."""
    total = heard[0] * weights[0, :, None]
    for voices, weight in zip(heard[1:], weights[1:], strict=True):
        agreement = total.T @ voices
        order = max(permutations(range(3)), key=lambda order: agreement[:, order].trace())
        total += voices[:, order] * weight[:, None]
    return np.asarray(total / weights.sum(axis=0)[:, None])


def _cut(speaks: Mask) -> Iterator[tuple[int, int, int]]:
    """The first frame, the end and the voice of each snippet."""
    for voice, frames in enumerate(speaks.T):
        bridged = frames.copy()
        for (_, end), (start, _) in pairwise(runs(frames)):
            bridged[end:start] = start - end <= LONGEST_PAUSE
        for start, end in runs(bridged):
            if end - start >= SHORTEST_SNIPPET:
                count = -(-(end - start) // LONGEST_SNIPPET)
                cuts = np.linspace(start, end, count + 1).round().astype(int).tolist()
                yield from ((a, b, voice) for a, b in pairwise(cuts))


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
