"""Find a tokenizer for a fine-tuned checkpoint. A Trainer saves none unless it is given one."""

import os
from pathlib import Path

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import hub, layout
from asr_server.models.checkpoints.checkpoint import Checkpoint

# OpenAI's three tokenizers, by vocab_size, decoder_start_token_id and num_mel_bins.
_TOKENIZERS = {
    (51_864, 50_257, 80): "openai/whisper-base.en",
    (51_865, 50_258, 80): "openai/whisper-tiny",
    (51_866, 50_258, 128): "openai/whisper-large-v3-turbo",
}


def borrowed_tokenizer(checkpoint: Checkpoint) -> Path:
    """The folder of the tokenizer: the training run's, an adapter's base's, or OpenAI's."""
    config = checkpoint.json("config.json")
    nearby = [checkpoint.folder.parent] if checkpoint.folder.name.startswith("checkpoint-") else []
    for folder in nearby + ([checkpoint.base.folder] if checkpoint.base else []):
        if layout.has_tokenizer(os.listdir(folder)):
            return folder
    keys = ("vocab_size", "decoder_start_token_id", "num_mel_bins")
    if original := _TOKENIZERS.get(tuple(config.get(key, 0) for key in keys)):
        return hub.tokenizer_of(original)
    raise ModelLoadError(
        f"{checkpoint.name} has no tokenizer, and its {config.get('vocab_size')} tokens are not "
        "OpenAI's. Save the tokenizer that it was trained with into its folder, with "
        "processor.save_pretrained."
    )
