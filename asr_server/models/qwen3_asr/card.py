"""Qwen3-ASR as a `Family`."""

from asr_server.models.base import Capabilities, Recognizer
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.settings import Settings
from asr_server.text.languages import NAMES
from asr_server.worker.scheduler import Scheduler

_CODES = (
    "ar yue zh cs da nl en tl fi fr de el hi hu id it ja ko mk ms fa pl pt ro ru es sv th tr vi"
)
# As the model spells them.
LANGUAGE_NAMES = {code: NAMES[code].title() for code in _CODES.split()} | {"tl": "Filipino"}


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("config.json").get("model_type") == "qwen3_asr"


def completed(checkpoint: Checkpoint) -> Checkpoint:
    return checkpoint


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    return Capabilities(
        languages=tuple(LANGUAGE_NAMES),
        window_seconds=30,
        writes_cache=True,  # the decoder, as vLLM takes it
    )


def load(checkpoint: Checkpoint, settings: Settings, scheduler: Scheduler) -> Recognizer:
    from asr_server.models.qwen3_asr.model import Model
    from asr_server.models.tokens.recognizer import TokenRecognizer

    return TokenRecognizer(Model, checkpoint, settings, scheduler)
