"""The simulated device as a `Family`."""

from asr_server.models.base import Capabilities


def recognises(checkpoint):
    return checkpoint.json("config.json").get("model_type") == "simulated"


def completed(checkpoint):
    return checkpoint


def capabilities(checkpoint):
    return Capabilities(("en", "de"), 30, word_times=True)


def load(checkpoint, settings, scheduler):
    from benchmarks.simulated.device import Recognizer

    return Recognizer(checkpoint, settings, scheduler)
