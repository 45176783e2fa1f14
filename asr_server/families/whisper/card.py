from contextlib import suppress

from asr_server.errors import InvalidOption
from asr_server.families.base import Capabilities
from asr_server.families.checkpoint import Checkpoint
from asr_server.languages import NAMES, language_code

ENGLISH_ONLY_VOCABULARY = 51_864  # the multilingual one has 1 more, and large-v3 adds Cantonese


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.json("config.json").get("model_type") == "whisper"


def capabilities(checkpoint: Checkpoint) -> Capabilities:
    config = checkpoint.json("config.json")
    added = config["vocab_size"] - ENGLISH_ONLY_VOCABULARY
    languages = tuple(NAMES)[: 1 if added <= 0 else 99 if added == 1 else 100]
    default = "en" if added <= 0 else None
    # Fine-tuning on one language spoils detection, and records the language here.
    tuned_for = checkpoint.json("generation_config.json").get("language")
    if isinstance(tuned_for, str):
        with suppress(InvalidOption):
            default = language_code(tuned_for.strip("<|>"))
    return Capabilities(
        languages=languages,
        window_seconds=config["max_source_positions"] / 50,
        embeddings_in_prompt=False,
        allows_float16=True,
        # Turbo and the distilled models, with their pruned decoders, never learnt to translate.
        translates=added > 0 and config["decoder_layers"] >= config["encoder_layers"],
        word_times=True,
        default_language=default,
    )
