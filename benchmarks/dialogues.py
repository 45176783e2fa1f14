"""Seeded dialogues of real sentences: with bleed, quick turns, a change of line, or many people.

The two halves share no speaker.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from scipy import signal

from asr_server.audio.window import runs
from asr_server.transcript import SAMPLE_RATE
from benchmarks.corpus import Clip, read_clips, samples_of
from benchmarks.mixtures import trimmed

HALVES = {"all": slice(None), "tuning": slice(0, None, 2), "report": slice(1, None, 2)}
HISS = 3e-4
Voices = dict[str, list[Clip]]


class Said(NamedTuple):
    speaker: str
    start: int
    sound: np.ndarray
    text: str = ""


def voices_in(folder: Path, half: str) -> Voices:
    """The speakers of `clips` who have at least three sentences of up to 10 s."""
    voices = defaultdict(list)
    for clip in read_clips(folder / "clips"):
        if clip.seconds <= 10:
            voices[clip.row["speaker"]].append(clip)
    names = sorted(name for name, clips in voices.items() if len(clips) >= 3)
    return {name: voices[name] for name in names[HALVES[half]]}


def track(said: list[Said], speaker: str | None = None) -> np.ndarray:
    samples = np.zeros(max(each.start + len(each.sound) for each in said) + SAMPLE_RATE)
    for each in said:
        if speaker in (None, each.speaker):
            samples[each.start :][: len(each.sound)] += each.sound
    return samples


def with_bleed(voices: Voices, number: int) -> tuple[list[Said], np.ndarray, str]:
    """Four sentences on two channels, and a description. In every other pair, two overlap."""
    rng = np.random.default_rng([1, number])
    names = rng.choice(list(voices), 2, replace=False)
    overlaps, is_call = number // 2 % 2, number % 2
    said, at = [], SAMPLE_RATE // 2
    for place in range(4):
        clip = voices[names[place % 2]][place // 2]
        sound = trimmed(samples_of(clip)) * 10 ** (rng.uniform(-3, 3) / 20)
        start = said[-1].start + len(said[-1].sound) // 3 if overlaps and place == 3 else at
        said.append(Said(names[place % 2], start, sound, clip.text))
        at = start + len(sound) + round(rng.uniform(0.1, 0.8) * SAMPLE_RATE)
    decibels, delay = (6, 9, 12, 20)[number // 4 % 4], rng.uniform(0.02, 0.4) if is_call else 0.004
    left, right = (track(said, name) for name in names)
    channels = np.stack([left + _bleed(right, decibels, delay, rng), right])
    if not is_call:  # the far end of a call cancels its own echo
        channels[1] += _bleed(left, decibels, delay, rng)
    channels += rng.normal(0, HISS, channels.shape)
    return said, channels, f"-{decibels} dB, {1000 * delay:.0f} ms{', overlap' * overlaps}"


def _bleed(
    samples: np.ndarray, decibels: float, delay: float, rng: np.random.Generator
) -> np.ndarray:
    """Through a room that rings for 0.2 to 0.7 s, with a third to thrice the direct energy."""
    length = round(rng.uniform(0.2, 0.7) * SAMPLE_RATE)
    echoes = rng.normal(size=length) * 10 ** (-3 * np.arange(length) / length)
    echoes *= 10 ** (rng.uniform(-5, 5) / 20) / np.linalg.norm(echoes)
    response = np.r_[np.zeros(round(delay * SAMPLE_RATE)), 1, np.zeros(50), echoes]
    heard = signal.fftconvolve(samples, response)[: len(samples)]
    heard = signal.sosfilt(
        signal.butter(1, [200, 4000], "band", fs=SAMPLE_RATE, output="sos"), heard
    )
    return heard * 10 ** (-decibels / 20) * np.linalg.norm(samples) / np.linalg.norm(heard)


def on_a_telephone(samples: np.ndarray) -> np.ndarray:
    """300 to 3,400 Hz, in 8 bits of µ-law at 8 kHz."""
    band = signal.butter(4, [300, 3400], "band", fs=SAMPLE_RATE, output="sos")
    narrow = signal.resample_poly(signal.sosfilt(band, samples), 1, 2).clip(-1, 1)
    steps = np.round(127 * np.log1p(255 * abs(narrow)) / np.log(256))
    return signal.resample_poly(np.sign(narrow) * (256 ** (steps / 127) - 1) / 255, 2, 1)


def quick_turns(voices: Voices, number: int) -> tuple[list[Said], np.ndarray]:
    """Two or three people trade phrases of 0.4 to 3 s. Every other dialogue is on a telephone."""
    rng = np.random.default_rng([2, number])
    names = rng.choice(list(voices), 2 + (number % 3 == 2), replace=False)
    left = {name: [p for clip in voices[name] for p in _phrases(clip, rng)] for name in names}
    said, at, name = [], SAMPLE_RATE // 2, names[0]
    while left[name] and at < 15 * len(names) * SAMPLE_RATE:
        said.append(Said(name, at, left[name].pop(0)))
        at += len(said[-1].sound) + round(rng.uniform(0.1, 0.3) * SAMPLE_RATE)
        name = name if rng.random() < 0.25 else rng.choice(names[names != name])
    samples = track(said) + rng.normal(0, HISS, len(track(said)))
    return said, on_a_telephone(samples) if number % 2 else samples


def _phrases(clip: Clip, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The sentence, cut at its quiet moments."""
    sound, start = trimmed(samples_of(clip)), 0
    level = np.sqrt(np.convolve(np.square(sound), np.full(400, 1 / 400), "same"))
    for first, last in runs(level < 0.08 * level.max()):
        if first - start > rng.choice([0.4, 1, 2.5]) * SAMPLE_RATE:
            yield sound[start : first + 160]
            start = max(first, last - 160)


def change_of_line(voices: Voices, number: int) -> tuple[list[Said], np.ndarray]:
    """One person, or two in every third. The first goes over to a telephone half way."""
    rng = np.random.default_rng([3, number])
    names = [list(voices)[(number + 7 * n) % len(voices)] for n in range(1 + (number % 3 == 2))]
    count, said, at = min(6, *(len(voices[name]) for name in names)), [], SAMPLE_RATE // 2
    for place in range(count):
        for name in names:
            sound = trimmed(samples_of(voices[name][place]))
            sound = on_a_telephone(sound) if name == names[0] and 2 * place >= count - 1 else sound
            said.append(Said(name, at, sound))
            at += len(sound) + round(rng.uniform(0.3, 0.8) * SAMPLE_RATE)
    return said, track(said) + rng.normal(0, 1e-4, len(track(said)))


def meeting(voices: Voices, number: int) -> tuple[list[Said], np.ndarray]:
    """One to six people say three sentences each, and at times start before the last has ended."""
    rng = np.random.default_rng([4, number])
    names = rng.choice(list(voices), 1 + number % 6, replace=False)
    said, at = [], SAMPLE_RATE // 2
    for name, place in sorted(product(names, range(3)), key=lambda _: rng.random()):
        sound = trimmed(samples_of(voices[name][place])) * 10 ** (rng.uniform(-6, 0) / 20)
        cuts_in = bool(said) and said[-1].speaker != name and rng.random() < 0.3
        start = at - round(rng.uniform(1, 2.5) * SAMPLE_RATE) * cuts_in
        said.append(Said(name, max(0, start), sound))
        at = max(at, said[-1].start + len(sound) + round(rng.uniform(0.2, 0.8) * SAMPLE_RATE))
    samples = track(said) + rng.normal(0, HISS, len(track(said)))
    return said, on_a_telephone(samples) if number // 6 % 2 else samples


KINDS = {"quick": quick_turns, "line": change_of_line, "meeting": meeting}


def written(voices: Voices, kind: str, count: int, folder: Path) -> Iterator[dict[str, Any]]:
    """Write dialogues with their turns, and give the rows that a manifest would have."""
    for number in range(count):
        said, samples = KINDS[kind](voices, number)
        path = folder / f"{kind}-{number}.flac"
        soundfile.write(path, samples, SAMPLE_RATE)
        path.with_suffix(".rttm").write_text(
            "".join(
                f"SPEAKER - 1 {start / SAMPLE_RATE} {len(sound) / SAMPLE_RATE} - - {speaker}\n"
                for speaker, start, sound, _ in said
            )
        )
        speakers = sorted({each.speaker for each in said})
        yield {"audio": path.name, "path": path, "rttm": f"{path.stem}.rttm", "speakers": speakers}
