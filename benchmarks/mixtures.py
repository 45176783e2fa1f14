"""Seeded mixtures of real sentences, of the kinds in which Whisper loses one."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from rapidfuzz import fuzz

from asr_server.transcript import SAMPLE_RATE
from asr_server.transcripts.scoring import units
from benchmarks.corpus import Clip, samples_of

KINDS = ("distant speaker", "change of language", "repeats")
FOUND_LIKENESS = 70  # percent of a sentence's letters


@dataclass(frozen=True)
class Planted:
    clip: Clip
    start: float
    end: float


@dataclass(frozen=True)
class Mixture:
    kind: str
    clip: Clip
    planted: list[Planted]


def mix(number: int, seed: int, english: list[Clip], foreign: list[Clip], folder: Path) -> Mixture:
    """Three or four sentences, with pauses of 0.3 to 1.2 s, over faint noise."""
    rng, kind = random.Random(f"{seed} {number}"), KINDS[number % len(KINDS)]
    noise = np.random.default_rng([seed, number])
    clips, special = rng.sample(english, 3), rng.randrange(3)
    if kind == "change of language":
        clips[special] = rng.choice(foreign)
    elif kind == "repeats":
        a, b, c = clips
        clips = rng.choice([[a, a, b, b], [a, a, a, b], [a, b, b, c], [a, b, b, b]])
    parts, planted = [np.zeros(SAMPLE_RATE // 4)], []
    for place, clip in enumerate(clips):
        sound = trimmed(samples_of(clip))
        if kind == "distant speaker" and place == special:
            sound = _in_a_room(sound, noise) * 10 ** (-rng.uniform(15, 30) / 20)
        start = sum(map(len, parts)) / SAMPLE_RATE
        planted.append(Planted(clip, start, start + len(sound) / SAMPLE_RATE))
        parts += [sound, np.zeros(round(rng.uniform(0.3, 1.2) * SAMPLE_RATE))]
    samples, path = np.concatenate(parts), folder / f"{number}.flac"
    soundfile.write(path, samples + noise.normal(0, 1e-4, len(samples)), SAMPLE_RATE)
    text, language = " ".join(c.text for c in clips), None if kind == KINDS[1] else "en"
    return Mixture(kind, Clip(path, text, language, len(samples) / SAMPLE_RATE, kind, {}), planted)


def found(sentences: list[Clip], text: str) -> list[bool]:
    """Whether each sentence is in the text. One place in the text counts for one sentence only."""
    result = []
    letters = _letters(text)
    for sentence in sentences:
        wanted = _letters(sentence.text)
        match = fuzz.partial_ratio_alignment(wanted, letters.ljust(len(wanted), "#"))
        result.append(match.score >= FOUND_LIKENESS)
        if result[-1]:
            letters = f"{letters[: match.dest_start]}#{letters[match.dest_end :]}"
    return result


def _letters(text: str) -> str:
    return "".join(units(text, None))


def trimmed(samples: np.ndarray) -> np.ndarray:
    """At one loudness, and without the silence at each end."""
    level = np.sqrt(np.convolve(np.square(samples), np.full(400, 1 / 400), "same"))
    first, last = np.flatnonzero(level > 0.05 * level.max())[[0, -1]]
    return 0.15 * samples[max(0, first - 800) : last + 800] / level.max()


def _in_a_room(samples: np.ndarray, noise: np.random.Generator) -> np.ndarray:
    """Muffled, and with echoes that are as strong as the direct sound and die away in 0.35 s."""
    echoes = noise.normal(size=5600) * np.exp(-np.arange(5600) / 800)
    response = np.convolve(np.r_[1, np.zeros(160), echoes / np.linalg.norm(echoes)], np.ones(3))
    size = len(samples) + len(response)
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
    return heard * np.linalg.norm(samples) / np.linalg.norm(heard)
