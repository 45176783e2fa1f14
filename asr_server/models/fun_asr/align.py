"""Token times from the CTC head, which only some copies of the weights have."""

import base64
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import tiktoken
import torch
from torch import Tensor, nn
from torchaudio.functional import forced_align, merge_tokens

from asr_server.models.checkpoints import weights
from asr_server.models.checkpoints.checkpoint import Checkpoint
from asr_server.models.fun_asr.card import CTC_VOCABULARY
from asr_server.models.fun_asr.features import SAMPLES_PER_ROW
from asr_server.models.fun_asr.network import Adaptor
from asr_server.models.fun_asr.sizes import CtcSize
from asr_server.models.tokens.layers import torchaudio_import
from asr_server.transcript import Span, Token

# GPT-2's rule for splitting words, which the head's tokenizer was trained with.
_WORDS = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""
_REACH = 7  # rows. CTC marks a token with one spike; its sound goes on up to this far around.


class CtcAligner:
    def __init__(
        self,
        checkpoint: Checkpoint,
        inputs: int,
        size: CtcSize,
        tensors: Mapping[str, Tensor],
        device: torch.device,
    ) -> None:
        with torch.device("meta"):
            decoder, head = (
                Adaptor(inputs, size.decoder),
                nn.Linear(size.decoder.llm_dim, size.classes),
            )
        self._decoder = weights.load(decoder, tensors, "ctc_decoder.", device, torch.float32)
        self._head = weights.load(head, tensors, "ctc.ctc_lo.", device, torch.float32)
        lines = (checkpoint.folder / CTC_VOCABULARY).read_text().splitlines()
        ranks = {base64.b64decode(text): int(n) for text, n in map(str.split, filter(None, lines))}
        self._tokenizer = tiktoken.Encoding(
            "ctc", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={}
        )

    def align(self, states: Tensor, tokens: Sequence[Token]) -> list[Span] | None:
        """Time the tokens with the CTC head.

        `states` is the encoder's output, (rows, width). None if the text cannot fit it.
        """
        if not torchaudio_import.load():
            return None
        text = b"".join(token.data for token in tokens)
        ids = self._tokenizer.encode_ordinary(text.decode(errors="ignore"))
        if not ids or len(ids) + sum(a == b for a, b in pairwise(ids)) > len(states):
            return None
        valid = torch.ones(1, len(states), dtype=torch.bool, device=states.device)
        hidden = self._decoder(states[None].float(), valid)
        # Only the classes in the text and the blank, which is last, can be on the path.
        classes = [self._head.out_features - 1, *sorted(set(ids))]
        odds = (hidden @ self._head.weight[classes].T + self._head.bias[classes]).log_softmax(-1)
        path, scores = forced_align(odds.cpu(), torch.tensor([[classes.index(id) for id in ids]]))
        spikes = merge_tokens(path[0], scores[0])
        borders = [0, *((a.end + b.start) / 2 for a, b in pairwise(spikes)), len(states)]
        starts = np.maximum(borders[:-1], [spike.start - _REACH for spike in spikes])
        ends = np.minimum(borders[1:], [spike.end + _REACH for spike in spikes])
        # The head has a tokenizer of its own, so its tokens are matched to ours byte by byte.
        sizes = [len(self._tokenizer.decode_single_token_bytes(id)) for id in ids]
        owner = np.repeat(np.arange(len(ids)), sizes)
        return [
            Span(
                round(starts[owner[min(first, len(owner) - 1)]] * SAMPLES_PER_ROW),
                round(ends[owner[min(end, len(owner)) - 1]] * SAMPLES_PER_ROW),
            )
            for first, end in pairwise(accumulate((len(t.data) for t in tokens), initial=0))
        ]
