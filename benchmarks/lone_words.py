"""How many one-word clips come back empty, and how many clips of other sound get text.

Each clip of the set `commands` is sent as it is and as other devices would give it. The other
sounds are pieces of the set `nonspeech`, and made-up knocks, beeps and hiss.
"""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import servers
from benchmarks.corpus import Clip, arguments, decoded, pooled, read_clips, samples_of
from benchmarks.load import measure
from tests.support.speech import RATE, join, pink_noise, resample, silence

PIECES_OF_A_SOUND, MADE_UP_SOUNDS = 16, 45


def variants(samples: np.ndarray, rng: random.Random) -> Iterator[tuple[str, np.ndarray]]:
    def in_noise(sound: np.ndarray, decibels: float) -> np.ndarray:
        level = (
            np.abs(samples).max() / 4 * 10 ** (-decibels / 20)
        )  # a word's peak is four times its mean
        return sound + pink_noise(len(sound) / RATE + 1, level)[: len(sound)]

    yield "as recorded", samples
    yield "in noise", in_noise(samples, rng.uniform(3, 12))
    yield "after a wait", in_noise(join(silence(rng.uniform(1, 3)), samples, silence(1)), 25)
    telephone = resample(resample(samples, RATE, 8000), 8000, RATE)
    yield "quiet, at 8 kHz", np.round(telephone / np.abs(telephone).max() * 200) / 2**15


def other_sounds(folder: Path, rng: random.Random) -> Iterator[np.ndarray]:
    for path in sorted(p for p in folder.iterdir() if p.suffix != ".jsonl"):
        samples = decoded(path)
        for _ in range(PIECES_OF_A_SOUND):
            length = min(len(samples), round(rng.uniform(0.7, 4) * RATE))
            start = rng.randint(0, len(samples) - length)
            yield samples[start : start + length]
    for number in range(MADE_UP_SOUNDS):
        time = np.arange(round(rng.uniform(0.1, 0.8) * RATE)) / RATE
        hiss = pink_noise(time[-1] + 1 + number, 0.1)[-len(time) :]
        knock, swell = hiss * np.exp(-time * rng.uniform(8, 40)), hiss * np.hanning(len(time))
        beep = 0.3 * np.sin(2 * np.pi * rng.uniform(150, 1500) * time) * np.hanning(len(time))
        yield join(silence(0.3), [knock, swell, beep][number % 3], silence(0.3))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--half", choices=("tune", "report"), default="report")
    given = parser.parse_args()
    half = ("tune", "report").index(given.half)
    rng, sets = random.Random(half), {}
    with tempfile.TemporaryDirectory() as folder, servers.ours(given.model) as server:

        def add(name: str, samples: np.ndarray, text: str) -> None:
            path = Path(folder, f"{sum(map(len, sets.values()))}.wav")
            soundfile.write(path, samples, RATE)
            sets.setdefault(name, []).append(Clip(path, text, "en", len(samples) / RATE, name, {}))

        for clip in read_clips(given.speech / "commands")[half::2]:
            for name, samples in variants(samples_of(clip), rng):
                add(name, samples, clip.text)
        for samples in other_sounds(given.speech / "nonspeech", rng):
            add("other sounds", samples, "")
        for name, clips in sets.items():
            texts = measure(server.url, clips, 8, lambda clip: {"language": "en"}).texts
            errors = f", WER {pooled(clips, texts)['WER'].percent:.1f}" if clips[0].text else ""
            print(f"{name}: {texts.count('')} of {len(clips)} empty{errors}", flush=True)


if __name__ == "__main__":
    main()
