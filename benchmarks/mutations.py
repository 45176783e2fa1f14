"""Seeded damage to synthesised recordings, in the containers that people bring."""

import random
from collections.abc import Iterator

import numpy as np

from tests.support.media import encode, wav

_KINDS = [
    ("mp3", "mp3"), ("flac", "flac"), ("ogg", "libopus"), ("webm", "libopus"), ("mp4", "aac"),
    ("adts", "aac"), ("mpegts", "mp2"), ("asf", "wmav2"), ("caf", "pcm_s16be"),
    ("wav", "pcm_mulaw"),
]  # fmt: skip


def mutated(samples: np.ndarray, count: int, seed: int = 0) -> Iterator[bytes]:
    rng = random.Random(seed)
    sound = [wav(samples), wav(np.stack([samples, -samples]), subtype="FLOAT")]
    sound += [encode(samples, format=format, codec=codec) for format, codec in _KINDS]
    for number in range(count):
        data = bytearray(sound[number % len(sound)])
        for _ in range(rng.choice([1, 1, 3, 10, 40])):
            near_an_end = rng.choice([rng.randrange(200), len(data) - rng.randrange(900)])
            at = max(0, rng.choice([near_an_end, rng.randrange(len(data) + 1)]))
            match rng.randrange(12):
                case 0:
                    del data[max(at, 20) :]
                case 1:
                    del data[at : at + rng.randrange(500)]
                case 2:
                    data[at:at] = rng.choice(sound)[: rng.randrange(3000)]
                case 3 | 4 | 5:
                    data[at : at + 4] = rng.choice([bytes(4), b"\xff" * 4, b"\x7f\xff\xff\xff"])
                case _:
                    data[at : at + 1] = rng.randbytes(1)
        yield bytes(data)
