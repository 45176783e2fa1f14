"""Merge a PEFT adapter into its base model. The result is cached, and served like any other."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import layout, weights
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.checkpoints.derived import derived_folder
from asr_server.models.whisper.tensors import transformers_whisper


def merged(adapter: Checkpoint) -> Checkpoint:
    """The adapter merged into its base, or `adapter` itself if it is a whole model."""
    if not (base := adapter.base):
        return adapter

    def write(folder: Path) -> None:
        _merge(adapter, base).save_pretrained(folder)
        generation = adapter.json("generation_config.json")
        (folder / "generation_config.json").write_text(json.dumps(generation))

    folder = derived_folder("merged-v1", adapter.name, f"{adapter.revision}-{base.revision}", write)
    tokenizer = adapter.tokenizer or adapter.folder
    return Checkpoint(adapter.name, folder, adapter.revision, tokenizer=tokenizer)


@torch.no_grad()
def _merge(adapter: Checkpoint, base: Checkpoint) -> Any:
    from peft import PeftModel  # slow to import, and needed once for each adapter

    advice = "Merge it with PEFT's merge_and_unload, and name the saved model."
    model = transformers_whisper(base.folder, torch.float32)
    if tokens := _saved_vocabulary_size(adapter):
        model.resize_token_embeddings(tokens, mean_resizing=False)
    try:
        with warnings.catch_warnings():
            # PEFT only warns of this, and the result would be the base model's text.
            warnings.filterwarnings("error", ".*missing adapter keys")
            adapted = PeftModel.from_pretrained(model, adapter.folder, torch_device="cpu")
        expected = _probe(model)
        # The two are one tensor until now, and an adapter may change only one of them.
        head = getattr(model.proj_out, "base_layer", model.proj_out)
        if isinstance(head, torch.nn.Linear):
            head.weight = torch.nn.Parameter(head.weight.clone())
        model = adapted.merge_and_unload(safe_merge=True)
    except Exception as error:  # PEFT raises many kinds
        said = " ".join(str(error).split())[:200].rstrip(".")
        raise ModelLoadError(
            f"{adapter.name} does not fit its base, {base.name}: {said}. Check "
            f"base_model_name_or_path in {layout.ADAPTER_CONFIG}."
        ) from None
    if not torch.allclose(_probe(model), expected, atol=0.02):
        raise ModelLoadError(f"{adapter.name} gives other results once it is merged. {advice}")
    model.config.tie_word_embeddings = False
    return model


def _saved_vocabulary_size(adapter: Checkpoint) -> int:
    """PEFT saves the embeddings whole if tokens were added to them. 0 if it saved none."""
    files = [adapter.folder / name for name in layout.ADAPTER_WEIGHTS]
    if not (files := [file for file in files if file.exists()]):
        raise ModelLoadError(f"{adapter.name} lacks adapter_model.safetensors. Copy it whole.")
    tensors = weights.read_file(files[0])
    whole = [name for name in tensors if name.endswith(".weight") and "lora_" not in name]
    sizes = [len(tensors[name]) for name in whole if "embed_tokens" in name or "proj_out" in name]
    return max(sizes, default=0)


def _probe(model: Any) -> torch.Tensor:
    """The logits for a fixed input, which merging must leave as they are."""
    config = model.config
    shape = (1, config.num_mel_bins, 2 * config.max_source_positions)
    features = torch.rand(shape, generator=torch.Generator().manual_seed(0)) - 0.5
    tokens = torch.tensor([[config.decoder_start_token_id, config.vocab_size - 1]])
    logits: torch.Tensor = model.eval()(features, decoder_input_ids=tokens).logits
    return logits
