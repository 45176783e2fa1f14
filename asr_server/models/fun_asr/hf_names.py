"""Find the original checkpoint's tensors in transformers' layout."""

import re
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from asr_server.models.checkpoints import weights
from asr_server.models.fun_asr.sizes import EncoderSize

_PARTS = {
    "linear_q.": "q_proj.", "linear_k.": "k_proj.", "linear_v.": "v_proj.",
    "linear_out.": "o_proj.", "fsmn_block.": "fsmn.conv.",
    "feed_forward.w_1.": "mlp.fc1.", "feed_forward.w_2.": "mlp.fc2.",
    "norm1.": "input_layernorm.", "norm2.": "post_attention_layernorm.",
    "audio_encoder.": "model.audio_tower.", "audio_adaptor.": "model.multi_modal_projector.",
    ".blocks.": ".layers.", ".linear1.": ".linear_1.", ".linear2.": ".linear_2.",
}  # fmt: skip


def hf_names(name: str, size: EncoderSize) -> list[str]:
    """A tensor's name in transformers, or three names for the fused query, key and value."""
    first = {"encoders0": 0, "encoders": 1, "tp_encoders": size.num_blocks}
    name = re.sub(
        r"\.(encoders0|encoders|tp_encoders)\.(\d+)",
        lambda found: f".layers.{first[found[1]] + int(found[2])}",
        name,
    )
    last = size.num_blocks - 1
    name = name.replace("after_norm", f"layers.{last}.final_layernorm")
    name = name.replace("tp_norm", f"layers.{last + size.tp_blocks}.final_layernorm")
    for original, renamed in _PARTS.items():
        name = name.replace(original, renamed)
    if "linear_q_k_v" in name:
        return [name.replace("linear_q_k_v", f"{part}_proj") for part in "qkv"]
    return [name]


def as_original(
    tensors: Mapping[str, Tensor], names: Iterable[str], size: EncoderSize
) -> dict[str, Tensor]:
    sources = {name: hf_names(name, size) for name in names}
    weights.require(tensors, [source for group in sources.values() for source in group])
    return {name: torch.cat([tensors[s] for s in group]) for name, group in sources.items()}
