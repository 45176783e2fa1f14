"""Digit strings that the test model was never trained on."""

import importlib.util
import itertools
import random
import shutil
from functools import cache
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "models/fun-asr-digits"
needs_espeak = pytest.mark.skipif(
    not shutil.which("espeak-ng"), reason="espeak-ng is not installed"
)


@cache
def training():
    """The script that made the model. It imports torch."""
    spec = importlib.util.spec_from_file_location("recipe", FOLDER / "train.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def unseen(count):
    """Pairs of a text and its WAV."""
    rng, recipe = random.Random(1), training()
    strings = [words for n in (3, 4) for words in itertools.product(recipe.DIGITS, repeat=n)]
    chosen = rng.sample(list(filter(recipe.is_held_out, strings)), count)
    return [(" ".join(words), recipe.speak(words, rng.randint(140, 180))) for words in chosen]
