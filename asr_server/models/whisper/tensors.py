"""Whisper's token embeddings and output projection, and the model as transformers builds it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.checkpoints.weights import read_folder, read_tensors, require

EMBEDDINGS, HEAD = "model.decoder.embed_tokens.weight", "proj_out.weight"


def separate_head(tensors: Mapping[str, Tensor]) -> Tensor | None:
    """Whisper's output projection, if fine-tuning has made it differ from the embeddings."""
    head = tensors.get(HEAD)
    return None if head is None or head.equal(tensors[EMBEDDINGS]) else head


def stored_head(checkpoint: Checkpoint) -> Tensor:
    """Whisper's output projection, mapped from the file."""
    tensors = read_tensors(checkpoint, (HEAD, EMBEDDINGS))
    return tensors.get(HEAD, tensors[EMBEDDINGS])


def transformers_whisper(folder: Path, dtype: torch.dtype) -> Any:
    """transformers' model, from the files that we read. Given the folder, it might take others."""
    import transformers

    tensors = read_folder(folder)
    tied = separate_head(tensors) is None
    if tied:
        tensors.pop(HEAD, None)
    config = transformers.WhisperConfig.from_pretrained(folder, tie_word_embeddings=tied)
    model, report = transformers.WhisperForConditionalGeneration.from_pretrained(
        None, config=config, state_dict=tensors, dtype=dtype, output_loading_info=True
    )
    require({}, sorted(report["missing_keys"]))
    return model


def map_embeddings(table: torch.nn.Embedding, folder: Path) -> None:
    """Let Whisper's token embeddings on a CPU be the file's own. Only rows in use take memory.

    They keep the file's number format, so rows must be cast after they are looked up.
    """
    if table.weight.device.type == "cpu":
        stored = read_folder(folder, (EMBEDDINGS,))[EMBEDDINGS]
        table.weight = torch.nn.Parameter(stored, requires_grad=False)
