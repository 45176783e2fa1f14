"""Whisper's decoder for a beam search. vLLM would cache and read the audio once for each beam."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from asr_server.models.tokens.layers.kernels import Linear, few_queries_attention, pack_for_few_rows
from asr_server.models.tokens.prompts import Prompt
from asr_server.models.whisper.beam_search import Branch
from asr_server.models.whisper.network import Decoder


@dataclass(eq=False)
class Cache:
    """One window's keys and values for each layer, each of (2, heads, length, head width).

    Beams share the tokens that they have in common, so the text is a tree.
    """

    audio: list[Tensor]
    text: list[Tensor]
    # (beams, cached tokens): which tokens each beam is made of. It stays on the host, since
    # reading it from a GPU would wait for the GPU.
    sees: Tensor
    position: int  # of the next token


class WhisperBeamDecoder:
    def __init__(self, decoder: Decoder, stored_head: Tensor) -> None:
        """`stored_head` is the output projection, as it is mapped from the file."""
        self._decoder, self._stored_head = decoder, stored_head

    @cached_property
    def _head(self) -> nn.Module:
        """Made when first needed, because a CPU keeps a packed copy."""
        head = nn.Sequential(Linear.of(self._stored_head.to(self._decoder.embed_positions.weight)))
        del self._stored_head  # or the pages that were read would stay in memory
        pack_for_few_rows(head, unpacked=())
        return head

    @torch.inference_mode()
    def start(self, prompt: Prompt) -> Cache:
        rows, known = prompt.rows[None], prompt.tokens[:-1]
        listeners = [layer.encoder_attn for layer in self._decoder.layers]
        audio = [
            torch.cat([a.split(_centred(a.k_proj(rows))), a.split(a.v_proj(rows))]).contiguous()
            for a in listeners
        ]
        causal = torch.ones(len(known), len(known), dtype=torch.bool).tril()
        cache = Cache(audio, [each[:, :, :0] for each in audio], causal, len(known))
        self._states([cache], list(known), list(range(len(known))))
        cache.sees = causal[-1:]
        return cache

    @torch.inference_mode()
    def step(self, caches: Sequence[Cache], branches: Sequence[Sequence[Branch]]) -> Tensor:
        tokens, positions = [], []
        for cache, own in zip(caches, branches, strict=True):
            sees = cache.sees[[branch.parent for branch in own]]
            [alive] = sees.any(0).nonzero(as_tuple=True)
            if len(alive) < sees.shape[1]:
                kept = alive.to(cache.text[0].device, non_blocking=True)
                cache.text = [each.index_select(2, kept) for each in cache.text]
            cache.sees = torch.cat([sees[:, alive], torch.eye(len(own), dtype=torch.bool)], 1)
            tokens += [branch.token for branch in own]
            positions += [cache.position] * len(own)
            cache.position += 1
        logits: Tensor = self._head(self._states(caches, tokens, positions))
        return logits

    def _states(self, caches: Sequence[Cache], tokens: list[int], positions: list[int]) -> Tensor:
        """(tokens, width). The windows share each linear map, and each attends on its own."""
        decoder, counts = self._decoder, [len(cache.sees) for cache in caches]
        x = decoder.embedded(tokens, positions)
        masks = [cache.sees.to(x.device, non_blocking=True) for cache in caches]
        for number, layer in enumerate(decoder.layers):
            q, k, v = layer.self_attn.project(layer.self_attn_layer_norm(x))
            for cache, new in zip(caches, torch.cat([k, v]).split(counts, 2), strict=True):
                cache.text[number] = torch.cat([cache.text[number], new], 2)
            read = [(cache.text[number], mask) for cache, mask in zip(caches, masks, strict=True)]
            x = layer.self_attn.out_proj(_attend(q.split(counts, 2), read), add=x)
            listener = layer.encoder_attn
            q = listener.split(listener.q_proj(layer.encoder_attn_layer_norm(x)))
            heard = _attend(q.split(counts, 2), [(cache.audio[number], None) for cache in caches])
            x = layer.feed_forward(listener.out_proj(heard, add=x))
        states: Tensor = decoder.layer_norm(x[0])
        return states


def _centred(keys: Tensor) -> Tensor:
    """Softmax ignores what all keys share, and smaller scores lose less to rounding."""
    return keys - keys.mean(1, keepdim=True)


def _attend(queries: Sequence[Tensor], memories: Sequence[tuple[Tensor, Tensor | None]]) -> Tensor:
    """Each window's queries over its own keys and values, under their mask: (1, tokens, width)."""
    mixed = [
        few_queries_attention(q, cached[:1], cached[1:], mask)
        for q, (cached, mask) in zip(queries, memories, strict=True)
    ]
    return torch.cat(mixed, 2).transpose(1, 2).flatten(2)
