"""Whisper's control tokens, by name. Fine-tuning may add tokens, so no id is computed."""

import re
from contextlib import suppress
from dataclasses import dataclass

from asr_server.errors import InvalidOption, ModelLoadError
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.tokens.added_tokens import added_tokens, tokenizer_folder
from asr_server.text.languages import language_code

# Languages, timestamps and the other tokens that Whisper was trained with.
CONTROL_PATTERN = (
    r"<\|([a-z]{2,3}|\d+\.\d+|endoftext|startof(transcript|lm|prev)|translate|transcribe"
    r"|no(speech|captions|timestamps))\|>"
)
_ENGLISH_ONLY_START = 50_257  # those models have GPT-2's vocabulary, which is one token shorter


@dataclass(frozen=True)
class ControlTokens:
    start: int
    previous: int
    no_timestamps: int
    no_speech: int
    languages: dict[str, int]  # by code. An English-only model is prompted with none
    multilingual: bool
    every: frozenset[int]


def control_tokens(checkpoint: Checkpoint) -> ControlTokens:
    found = added_tokens(tokenizer_folder(checkpoint))
    ids = {t.text[2:-2]: t.id for t in found if re.fullmatch(CONTROL_PATTERN, t.text)}
    generation = checkpoint.json("config.json") | checkpoint.json("generation_config.json")

    def named(*spellings: str, key: str = "") -> int:
        """`key` is where the model's own config states the same id."""
        id = next((ids[name] for name in spellings if name in ids), None)
        if id is None or generation.get(key) not in (None, id):
            raise ModelLoadError(
                f"The tokenizer of {checkpoint.name} does not belong to its weights: "
                f"<|{spellings[0]}|> is {'missing' if id is None else 'at another id'}. Save the "
                "tokenizer that it was trained with into its folder."
            )
        return id

    start = named("startoftranscript", key="decoder_start_token_id")
    multilingual = generation.get("is_multilingual", start != _ENGLISH_ONLY_START)
    spoken = sorted((id, name) for name, id in ids.items() if len(name) <= 3 and name.isalpha())
    return ControlTokens(
        start=start,
        previous=named("startofprev"),
        no_timestamps=named("notimestamps", key="no_timestamps_token_id"),
        no_speech=named("nospeech", "nocaptions"),
        languages={code_of(name): id for id, name in spoken if multilingual or name == "en"},
        multilingual=multilingual,
        every=frozenset(ids.values()),
    )


def code_of(language: str) -> str:
    """Old tokenizers have outdated codes, and a fine-tune may make one up."""
    name = language.strip("<|>")
    with suppress(InvalidOption):
        return language_code(name) or name
    return name
