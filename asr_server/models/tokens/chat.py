"""What the families with a Qwen3 chat decoder share: its prompt's frame, and its export.

vLLM loads a decoder only under the standard tensor names, so it is written out once.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import Qwen3Config, Qwen3ForCausalLM

from asr_server.models.checkpoints import weights
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.checkpoints.derived import derived_folder
from asr_server.models.tokens.prompts import DecoderSpec, Prompt
from asr_server.models.tokens.vocabulary import Vocabulary

EXPORT_FORMAT = 1
CONTEXT, MAX_ROWS, HINT_TOKENS = 1280, 512, 256  # which leaves at least 400 for the answer
_CONFIG_KEYS = (
    "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
    "num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps", "attention_bias",
    "tie_word_embeddings",
)  # fmt: skip


def opening(vocabulary: Vocabulary, system: str, user: str) -> list[int]:
    start, end, text = *map(vocabulary.control, ["<|im_start|>", "<|im_end|>"]), vocabulary.encode
    return [start, *text(f"system\n{system}"), end, *text("\n"), start, *text(f"user\n{user}")]


def closing(vocabulary: Vocabulary, answer: str = "") -> list[int]:
    start, end, text = *map(vocabulary.control, ["<|im_start|>", "<|im_end|>"]), vocabulary.encode
    return [end, *text("\n"), start, *text(f"assistant\n{answer}")]


def with_audio(before: list[int], rows: Tensor, after: list[int], placeholder: int = 0) -> Prompt:
    """The mask alone says where the audio goes: a placeholder's id may occur in the text too."""
    mask = (False,) * len(before) + (True,) * len(rows) + (False,) * len(after)
    return Prompt((*before, *[placeholder] * len(rows), *after), rows, mask)


def decoder_config(text: Mapping[str, Any]) -> Any:
    """A plain Qwen3. Qwen3-ASR's three rotary axes are always equal, so one stands for them."""
    theta = (text.get("rope_parameters") or {}).get("rope_theta") or text.get("rope_theta", 1e4)
    return Qwen3Config(
        **{key: text[key] for key in _CONFIG_KEYS if key in text},
        rope_parameters={"rope_type": "default", "rope_theta": theta},
        max_position_embeddings=CONTEXT,
        architectures=["Qwen3ForCausalLM"],
    )


def export_decoder(
    checkpoint: Checkpoint,
    text: Mapping[str, Any],
    tensors: Mapping[str, Tensor],
    body: str,
    head: str,
    vocabulary: Vocabulary,
) -> DecoderSpec:
    """Write the decoder into the cache, as a model that vLLM loads.

    `body` and `head` are the prefixes of the decoder's tensors in `tensors`.
    """
    config = decoder_config(text)

    def write(folder: Path) -> None:
        with torch.device("meta"):
            expected = Qwen3ForCausalLM(config)
        found = weights.take(tensors, body, expected.model.state_dict())
        state = {f"model.{name}": tensor.contiguous() for name, tensor in found.items()}
        if not config.tie_word_embeddings:
            found = weights.take(tensors, head, expected.lm_head.state_dict())
            state["lm_head.weight"] = found["weight"].contiguous()
        (folder / "config.json").write_text(json.dumps(config.to_diff_dict(), indent=2))
        save_file(state, folder / "model.safetensors", {"format": "pt"})

    kind = f"decoders-v{EXPORT_FORMAT}"
    folder = derived_folder(kind, checkpoint.name, checkpoint.revision, write)
    per_layer = 2 * config.num_key_value_heads * config.head_dim
    return DecoderSpec(
        folder=folder,
        width=config.hidden_size,
        vocabulary_size=config.vocab_size,
        context=CONTEXT,
        max_rows=MAX_ROWS,
        cache_values_per_position=config.num_hidden_layers * per_layer,
        stop_tokens=tuple(map(vocabulary.control, ["<|im_end|>", "<|endoftext|>"])),
        slow_step=True,
    )
