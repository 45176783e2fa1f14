"""Which of a checkpoint's files count, judged by their names. Others may lie beside them."""

import re
from collections.abc import Callable, Collection
from fnmatch import filter as matching
from typing import Any

from asr_server.errors import ModelLoadError

ADAPTER_CONFIG = "adapter_config.json"
CONFIGS = ("config.json", "config.yaml", ADAPTER_CONFIG)  # a checkpoint has one of these
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
)
# In the order in which transformers looks for them. The last is FunASR's.
_WEIGHTS = ("model.safetensors", "pytorch_model.bin", "model.pt")
_CONFIGS = {"config.json", "config.yaml"}
_ORIGINAL = (
    "Use the model that it was converted from, in transformers' format, such as "
    "openai/whisper-small."
)
_FOREIGN = {
    "model.bin": f"a CTranslate2 (faster-whisper) model. {_ORIGINAL}",
    "*ggml*.bin": f"a ggml (whisper.cpp) model. {_ORIGINAL}",
    "*.gguf": f"a GGUF (ggml) model. {_ORIGINAL}",
    "*.onnx": f"an ONNX model. {_ORIGINAL}",
    "weights.npz": f"an MLX model. {_ORIGINAL}",
    "weights.safetensors": f"an MLX model. {_ORIGINAL}",
    "*.nemo": "a NeMo model. docs/models.md lists the families that are supported.",
    "*.pt": (
        "a checkpoint in OpenAI's .pt format. Use the same model in transformers' format, such as "
        "openai/whisper-small, or convert a fine-tuned one with transformers' "
        "convert_openai_to_hf.py."
    ),
}
_TRAINING_STATE = {"optimizer.pt", "scheduler.pt", "scaler.pt"}


def weights_among(names: Collection[str], read_json: Callable[[str], dict[str, Any]]) -> list[str]:
    """The files that hold the model's weights. An index may name shards that are absent."""
    for whole in _WEIGHTS:
        if whole in names:
            return [whole]
        if (index := f"{whole}.index.json") in names:
            return sorted(set(read_json(index).get("weight_map", {}).values()))
        if shards := sorted(matching(names, whole.replace(".", "-*-of-*."))):
            return shards
    return []


def has_tokenizer(names: Collection[str]) -> bool:
    return "tokenizer.json" in names or {"vocab.json", "merges.txt"} <= set(names)


def is_adapter(names: Collection[str]) -> bool:
    """Whether the files are a LoRA adapter.

    A folder that also has a whole model is taken for that: people merge in place.
    """
    return ADAPTER_CONFIG in names and not (_has_weights(names) and has_known_config(names))


def refuse_other_formats(model: str, names: Collection[str]) -> None:
    """Raise if the files are recognisably something that cannot be served."""
    # A family of someone's own may call its config anything.
    is_described = any(name.endswith((".json", ".yaml")) for name in names)
    if (_has_weights(names) and is_described) or ADAPTER_CONFIG in names:
        return
    steps = {int(found[1]) for name in names if (found := re.match(r"checkpoint-(\d+)(/|$)", name))}
    if steps:
        raise ModelLoadError(
            f"{model} holds a training run's checkpoints, and no final model. Name the folder of "
            f"one, such as {model}/checkpoint-{max(steps)}."
        )
    for pattern, kind in _FOREIGN.items():
        if matching(set(names) - _TRAINING_STATE, pattern):
            raise ModelLoadError(f"{model} cannot be loaded: it is {kind}")


def refuse_quantised(model: str, config: dict[str, Any]) -> None:
    """Quantised weights mean nothing without their scales, and would give wrong text."""
    for key in ("quantization_config", "compression_config", "quantization"):
        if isinstance(stated := config.get(key), dict):
            details = [stated.get("quant_method"), stated.get("format")]
            raise quantised(model, ", ".join(filter(None, details)) or f"see {key} in config.json")


def quantised(model: str, kind: str) -> ModelLoadError:
    return ModelLoadError(
        f"{model} is quantised ({kind}), which is not supported. Use the model that it was made "
        "from, in float16, bfloat16 or float32."
    )


def has_known_config(names: Collection[str]) -> bool:
    return bool(_CONFIGS & set(names))


def _has_weights(names: Collection[str]) -> bool:
    return bool(weights_among(names, lambda index: {"weight_map": {"": index}}))
