"""Whisper as a `Family`."""

import os
from dataclasses import replace

from asr_server.models.base import Capabilities, Recognizer
from asr_server.models.checkpoints import layout
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.whisper.borrowed_tokenizer import borrowed_tokenizer
from asr_server.models.whisper.tokens import code_of, control_tokens
from asr_server.settings import Settings
from asr_server.worker.scheduler import Scheduler


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("config.json").get("model_type") == "whisper"


def completed(checkpoint: Checkpoint) -> Checkpoint:
    if layout.has_tokenizer(os.listdir(checkpoint.folder)):
        return checkpoint
    return replace(checkpoint, tokenizer=borrowed_tokenizer(checkpoint))


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    config, controls = checkpoint.json("config.json"), control_tokens(checkpoint)
    default = None if controls.multilingual else "en"
    # Fine-tuning on one language spoils detection. Such a checkpoint records its language.
    tuned_for = checkpoint.json("generation_config.json").get("language")
    if isinstance(tuned_for, str) and code_of(tuned_for) in controls.languages:
        default = code_of(tuned_for)
    return Capabilities(
        languages=tuple(controls.languages),
        window_seconds=config["max_source_positions"] / 50,
        # Turbo and the distilled models, with their pruned decoders, never learnt to translate.
        translates=controls.multilingual and config["decoder_layers"] >= config["encoder_layers"],
        word_times=True,
        default_language=default,
        takes_penalties=True,
    )


def load(checkpoint: Checkpoint, settings: Settings, scheduler: Scheduler) -> Recognizer:
    from asr_server.models.tokens.recognizer import TokenRecognizer
    from asr_server.models.whisper.model import Model

    return TokenRecognizer(Model, checkpoint, settings, scheduler)
