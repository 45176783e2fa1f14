"""Fit a caller's prompt and keywords into the room that a model has for them."""

from dataclasses import replace
from functools import lru_cache

from asr_server.models.tokens.base import SupportsTranscription
from asr_server.options import Options


@lru_cache(maxsize=64)  # asked for each window, and a long prompt is slow to tokenise
def fitted(options: Options, model: SupportsTranscription) -> tuple[Options, tuple[str, ...]]:
    """Keywords go first, in order. The prompt keeps its end, in what room they leave."""
    vocabulary = model.vocabulary
    prompt = vocabulary.encode(" " + options.prompt) if options.prompt else []
    room = model.hint_tokens - 4  # for what the family puts between them
    reserved = min(len(prompt), room // 4)
    keywords = []
    for keyword in options.keywords:
        cost = len(vocabulary.encode(f", {keyword}"))
        if cost <= room - reserved:
            keywords.append(keyword)
            room -= cost
    warnings = []
    if left_out := len(options.keywords) - len(keywords):
        warnings.append(
            f"{left_out} of {len(options.keywords)} keywords were left out: the model takes "
            f"{model.hint_tokens} tokens of prompt and keywords together."
        )
    if len(prompt) > room:
        tail = b"".join(map(vocabulary.bytes_of, prompt[len(prompt) - room :]))
        options = replace(options, prompt=tail.decode(errors="ignore").strip())
        warnings.append(f"The prompt has {len(prompt)} tokens, and was trimmed to its last {room}.")
    return replace(options, keywords=tuple(keywords)), tuple(warnings)
