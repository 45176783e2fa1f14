"""Families and engines in the test's own process, in float32."""

import itertools
import sys
from importlib import import_module

import torch

from asr_server import sampling
from asr_server.models import registry
from asr_server.models.tokens.base import Tuning
from asr_server.models.tokens.engine.base import Placement
from asr_server.models.tokens.engine.loading import load_engine
from asr_server.options import Options
from asr_server.settings import Settings

CPU = torch.device("cpu")
_kept = []  # collecting one vLLM engine tears down state that the others share
_serial = itertools.count()


def load_family(checkpoint, int8=False, dtype=torch.float32):
    return model_class(checkpoint)(checkpoint, CPU, dtype, Tuning(int8_encoder=int8))


def model_class(checkpoint):
    return import_module(".model", registry.family_of(checkpoint).__package__).Model


def start_engine(model, name, slots=4):
    """`name` is vllm, transformers, or own for the one that `auto` starts with."""
    asked = "auto" if name == "own" else name
    placement = Placement(name, CPU, torch.float32)
    # vLLM searches every module as it starts, and trips over llvmlite, which librosa imports.
    hidden = {key: sys.modules.pop(key) for key in list(sys.modules) if key.startswith("llvmlite")}
    try:
        engine = load_engine(model.decoder, placement, Settings(batch_size=slots, engine=asked))
    finally:
        sys.modules.update(hidden)
    if name == "vllm":
        _kept.append(engine)
    return engine


def parameters(engine, room=100, **asked):
    return sampling.resolve(
        sampling.SamplingRequest(**asked),
        embeddings_in_prompt=engine.spec.embeddings_in_prompt,
        audio_seconds=30,
        room=room,
    )


def finish(engine, count):
    ended = {}
    for _ in range(2000):
        ended |= engine.step()
        if len(ended) >= count:
            return ended
    raise AssertionError("the engine never finished")


def generate(engine, prompts, **asked):
    keys = [str(next(_serial)) for _ in prompts]
    for key, prompt in zip(keys, prompts, strict=True):
        engine.add(key, prompt, parameters(engine, **asked))
    ended = finish(engine, len(keys))
    return [ended[key] for key in keys]


def transcribe(model, clips, engine="transformers", language="en"):
    """The text of each clip, from one decoding with the full context."""
    prompts = [model.prompt(audio, Options(), language) for audio in model.encode(clips)]
    answers = generate(start_engine(model, engine), prompts)
    return [b"".join(model.read(answer.tokens)[0]).decode().strip() for answer in answers]
