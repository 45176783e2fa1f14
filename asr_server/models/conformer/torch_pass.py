"""One batch through transformers' layers of a conformer, on whichever device holds them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr_server.models.conformer.config import Config


@torch.inference_mode()
def head_inputs(
    model: Any, config: Config, features: Sequence[Tensor], stops_early: bool = False
) -> list[Tensor]:
    """Each clip's rows for the search, in float32 on the host."""
    inputs = pad_sequence(list(features), batch_first=True).to(model.device, model.dtype)
    masks = [torch.ones(len(each), dtype=torch.bool) for each in features]
    mask = pad_sequence(masks, batch_first=True).to(model.device)
    if config.is_granite:
        output, mask = _granite(model.encoder, config, inputs, mask, stops_early)
    else:
        encoded = model.encoder(inputs, mask)
        head = model.ctc_head if config.head == "ctc" else model.encoder_projector
        output, mask = head(encoded.last_hidden_state), encoded.attention_mask.bool()
    return [rows[kept].float() for rows, kept in zip(output.cpu(), mask.cpu(), strict=True)]


def _granite(
    encoder: Any, config: Config, inputs: Tensor, mask: Tensor, stops_early: bool
) -> tuple[Tensor, Tensor]:
    """Layer by layer, since transformers gives no way to reach the middle reading."""
    rows = encoder.input_linear(inputs)
    for number, layer in enumerate(encoder.layers):
        rows = layer(rows, attention_mask=mask, position_embeddings=encoder.attention_dists)
        if number in config.halving_layers:
            mask = mask[:, 1::2]
        if number + 1 == config.layers // 2:
            scores = encoder.out(rows)
            if stops_early:
                return scores, mask
            rows = rows + encoder.out_mid(scores.softmax(-1))
    return encoder.out(rows), mask
