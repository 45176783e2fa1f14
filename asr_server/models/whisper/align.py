"""Token times from cross-attention. vLLM returns none, so our own decoder reads the text once."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr_server.models.tokens.layers.kernels import padding_bias
from asr_server.models.whisper.network import Decoder
from asr_server.transcript import Token

# Heuristics, in rows of 20 ms. Whisper leaves out "um"s, coughs and asides, and the path gives
# their time to the next token. The first two limits shorten such a token again.
_LONGEST_ONSET = 10  # from a token's start to the middle of its attention
_LONGEST_OPENING = 25  # of a token after punctuation: any pause lies before it, not after
_LONGEST_RELEASE = 20  # attention moves on to punctuation while a last word is still sounding
_LAG = 2  # attention runs this far ahead of the sound


class Text(NamedTuple):
    prompt: Sequence[int]
    tokens: Sequence[int]
    rows: Tensor
    heard_rows: int  # the rest are padding


def cross_attention(
    decoder: Decoder, heads: Sequence[Sequence[int]], texts: Sequence[Text]
) -> list[NDArray[np.float64]]:
    """Each (tokens + 1, heard_rows): the attention over the audio for each token, and for the end.

    `heads` are the (layer, head) pairs that follow the audio.
    """
    ids = [[*text.prompt, *text.tokens] for text in texts]
    rows = pad_sequence([text.rows for text in texts], batch_first=True)
    present, heard = (
        padding_bias(lengths, rows)
        for lengths in zip(*((len(text.rows), text.heard_rows) for text in texts), strict=True)
    )
    scores = decoder.cross_scores(ids, rows, present if len(texts) > 1 else None, heads)
    sums = ((layer.float() + heard[:, None, None]).softmax(-1).sum(1) for layer in scores)
    attention = (reduce(Tensor.add_, sums) / len(heads)).cpu().double().numpy()
    return [
        found[len(text.prompt) - 1 : len(own), : text.heard_rows]
        for found, own, text in zip(attention, ids, texts, strict=True)
    ]


def token_rows(attention: NDArray[np.float64], tokens: Sequence[Token]) -> list[tuple[int, int]]:
    """Each token's first row, and the row after its last."""
    shares = list(pairwise(monotonic_path(attention)))
    spoken = [False, *(token.is_spoken for token in tokens), False]  # shifted by one
    spans = []
    for number, (start, end) in enumerate(shares):
        if end > start:
            weight = np.square(attention[number, start:end]).cumsum()
            start += max(0, int(weight.searchsorted(weight[-1] / 2)) - _LONGEST_ONSET)
        if spoken[number + 2] and not spoken[number]:
            start = max(start, end - _LONGEST_OPENING)
        if not spoken[number + 2] and number + 1 < len(shares):
            end = min(shares[number + 1][1], end + _LONGEST_RELEASE)
        spans.append((start + _LAG, end + _LAG))
    return spans


def monotonic_path(reward: NDArray[np.float64]) -> list[int]:
    """Share the columns out among the rows, in order, for the most reward. Returns the starts."""
    totals = np.pad(reward.cumsum(axis=1), [(0, 0), (1, 0)])
    # gains[i][j]: the best that rows before i make of columns before j, less row i's total there.
    best, gains = totals[0], []
    for total in totals[1:]:
        gains.append(best - total)
        best = np.maximum.accumulate(gains[-1]) + total
    starts = [reward.shape[1]]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    return [0, *starts[:0:-1]]
