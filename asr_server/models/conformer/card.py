"""Granite TurboCTC and Parakeet as a `Family`."""

import regex

from asr_server.errors import ModelLoadError
from asr_server.models.base import Capabilities, Recognizer
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.conformer.config import HEADS, WINDOW_SECONDS, Config
from asr_server.settings import Settings
from asr_server.worker.scheduler import Scheduler

GRANITE_LANGUAGES = ("en", "de", "es", "fr", "it", "ja", "pt")
PARAKEET_LANGUAGES = (
    "en", "bg", "cs", "da", "de", "el", "es", "et", "fi", "fr", "hr", "hu", "it", "lt", "lv", "mt",
    "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk",
)  # fmt: skip


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("config.json").get("model_type") in HEADS


def completed(checkpoint: Checkpoint) -> Checkpoint:
    return checkpoint


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    if checkpoint.base or checkpoint.weight_files()[0].suffix != ".safetensors":
        raise ModelLoadError(
            f"{checkpoint.name} must be a whole model in safetensors. Merge any adapter, and save "
            "the model with save_pretrained."
        )
    languages = _languages(checkpoint)
    return Capabilities(
        languages=languages,
        window_seconds=WINDOW_SECONDS,
        word_times=True,
        takes_prompt=False,
        default_language=languages[0] if len(languages) == 1 else None,
        writes_cache=True,
    )


def load(checkpoint: Checkpoint, settings: Settings, scheduler: Scheduler) -> Recognizer:
    from asr_server.models.conformer.recognizer import ConformerRecognizer

    return ConformerRecognizer(checkpoint, _languages(checkpoint), settings, scheduler)


def _languages(checkpoint: Checkpoint) -> tuple[str, ...]:
    """The published configs name none, but only the multilingual models can spell these scripts."""
    if stated := checkpoint.json("config.json").get("languages"):
        return tuple(stated)
    letters = "".join(map(str, checkpoint.json("tokenizer.json").get("model", {}).get("vocab", ())))
    if Config.of(checkpoint).is_granite:
        return GRANITE_LANGUAGES if regex.search(r"\p{Hiragana}{2}", letters) else ("en",)
    return PARAKEET_LANGUAGES if regex.search(r"\p{Greek}{2}", letters) else ("en",)
