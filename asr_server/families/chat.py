"""What the families with a Qwen3 chat decoder share: its prompt's frame, and its export.

vLLM loads a decoder only under the standard tensor names, so it is written out once.
"""

import fcntl
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor
from transformers import Qwen3Config, Qwen3ForCausalLM

from asr_server.errors import ModelLoadError
from asr_server.families import weights
from asr_server.families.checkpoint import Checkpoint
from asr_server.families.vocabulary import Vocabulary
from asr_server.prompts import DecoderSpec, Prompt

EXPORT_FORMAT = 1
CONTEXT, MAX_ROWS, HINT_TOKENS = 1280, 512, 256  # which leaves at least 400 for the answer
_CONFIG_KEYS = (
    "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
    "num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps", "attention_bias",
    "tie_word_embeddings",
)  # fmt: skip

log = logging.getLogger(__name__)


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
    """`body` and `head` are the prefixes of the decoder's tensors in `tensors`."""
    config = decoder_config(text)
    name = re.sub(r"[^\w.-]+", "-", Path(checkpoint.name).name)
    root = Path(constants.HF_HOME, "asr-server", f"decoders-v{EXPORT_FORMAT}")
    folder = root / f"{name}-{checkpoint.revision}"
    if not folder.exists():
        with torch.device("meta"):
            expected = Qwen3ForCausalLM(config)
        found = weights.take(tensors, body, expected.model.state_dict())
        state = {f"model.{name}": tensor for name, tensor in found.items()}
        if not config.tie_word_embeddings:
            state["lm_head.weight"] = weights.take(tensors, head, expected.lm_head.state_dict())[
                "weight"
            ]
        folder = _write(folder, config, state)
    per_layer = 2 * config.num_key_value_heads * config.head_dim
    return DecoderSpec(
        folder=folder,
        embeddings_in_prompt=True,
        width=config.hidden_size,
        vocabulary_size=config.vocab_size,
        context=CONTEXT,
        max_rows=MAX_ROWS,
        cache_values_per_position=config.num_hidden_layers * per_layer,
        stop_tokens=tuple(map(vocabulary.control, ["<|im_end|>", "<|endoftext|>"])),
    )


def _write(folder: Path, config: Any, state: dict[str, Tensor]) -> Path:
    """Write beside the folder and rename, so that a folder that exists is whole."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = (folder.parent / ".lock").open("w")
    except OSError:
        log.warning(
            "%s is read-only, so the decoder is exported to a temporary folder.", folder.parent
        )
        folder = Path(tempfile.gettempdir(), f"asr-server-{os.getuid()}", folder.name)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        if folder.parent.stat().st_uid != os.getuid():
            raise ModelLoadError(f"{folder.parent} is another user's. Set TMPDIR.") from None
        lock = (folder.parent / ".lock").open("w")
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # replicas may start together
        if folder.exists():
            return folder
        draft = folder.parent / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir()
            (draft / "config.json").write_text(json.dumps(config.to_diff_dict(), indent=2))
            file = draft / "model.safetensors"
            save_file({k: v.contiguous() for k, v in state.items()}, file, {"format": "pt"})
            file.chmod(0o644)
            with file.open("rb") as written:
                os.fsync(written.fileno())
            draft.rename(folder)
        except (OSError, SafetensorError) as error:
            shutil.rmtree(draft, ignore_errors=True)
            raise ModelLoadError(
                f"Cannot write the decoder to {folder.parent}: {error}. Free some disk space, or "
                "set HF_HOME to another place."
            ) from None
    return folder
