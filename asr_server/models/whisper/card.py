from asr_server.models.base import Capabilities
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.whisper.tokens import code_of, control_tokens


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("config.json").get("model_type") == "whisper"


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
        embeddings_in_prompt=False,
        allows_float16=True,
        # Turbo and the distilled models, with their pruned decoders, never learnt to translate.
        translates=controls.multilingual and config["decoder_layers"] >= config["encoder_layers"],
        word_times=True,
        default_language=default,
        exports_decoder=False,
    )
