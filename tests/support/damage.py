"""Seeded damage to text and to JSON. `make fuzz` sets the seed and the count."""

import copy
import os
import random

SEED, CASES = int(os.environ.get("FUZZ_SEED", 0)), int(os.environ.get("FUZZ_CASES", 300))

_PIECES = [
    b'"', b"\n", b"\r", b"\t", b",", b";", b"\0", b"\\", b"{", b"[" * 3000, b"\xff\xfe", b"\xc3",
    b"\\ud800", b"1e999", b"NaN", b"a" * 5000, b"9" * 5000, b"../", "\u2060\u2028".encode(),
]  # fmt: skip
_VALUES = [
    None, True, 0, -1, 0.5, 256, 10**30, 1e308, -1e308, float("nan"), "", " ", "\0", "\ud800",
    "a" * 3000, "\u2060" * 50, "é", [], [[]], [None], ["a"], {}, {"type": {}},
]  # fmt: skip


def damaged_bytes(*originals):
    rng = random.Random(SEED)
    for _ in range(CASES):
        data = bytearray(rng.choice(originals))
        for _ in range(rng.choice([1, 1, 2, 6])):
            at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
            new = rng.choice([b"", rng.choice(_PIECES), rng.randbytes(1), data[source:][:40]])
            data[at : at + rng.choice([0, 1, 1, 8, 200])] = new
        yield bytes(data)


def damaged_json(*originals):
    """It still parses, so it reaches what lies behind the parser."""
    rng = random.Random(SEED)
    for _ in range(CASES):
        tree = copy.deepcopy(rng.choice(originals))
        for _ in range(rng.choice([1, 1, 2, 4])):
            parent, key = rng.choice(list(_places(tree)) or [(tree, "type")])
            parent[key] = copy.deepcopy(rng.choice(_VALUES))
            if rng.random() < 0.15:
                del parent[key]
        yield tree


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])
