"""Whisper's decoder for a beam search. vLLM would cache and read the audio once for each beam."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import torch
from torch import Tensor, nn

from asr_server.models.tokens.layers.kernels import Linear, few_queries_attention, pack_for_few_rows
from asr_server.models.tokens.prompts import Prompt
from asr_server.models.whisper.beam_search import Branch
from asr_server.models.whisper.network import Decoder


@dataclass(eq=False)
class Cache:
    """One window's keys and values. Beams share the tokens that they have in common."""

    audio: Tensor  # (windows, layers, 2, heads, rows, head width), shared with the rest of a group
    place: int  # among those windows
    text: Tensor  # (cached tokens, layers, 2, heads, head width)
    # (beams, cached tokens): which tokens each beam is made of. It stays on the host, since
    # reading it from a GPU would wait for the GPU.
    sees: Tensor
    position: int  # of the next token


class _Group:
    """Windows that attend in one call, for one step. They have as many rows and new tokens."""

    def __init__(self, caches: Sequence[Cache], sees_new: Tensor) -> None:
        """`sees_new`, (new tokens, new tokens), says which of those each of them attends to."""
        self.audio, first = _stacked_audio(caches), caches[0].text
        alive = [cache.sees.any(0).nonzero()[:, 0] for cache in caches]
        self._old, new = max(map(len, alive)), len(sees_new)
        self.tokens = len(caches) * new
        self._text = first.new_zeros(len(caches), self._old + new, *first.shape[1:])
        sees = torch.zeros(len(caches), new, self._old + new, dtype=torch.bool)
        sees[:, :, self._old :] = sees_new
        for cache, kept, text, own in zip(caches, alive, self._text, sees, strict=True):
            there = kept.to(text.device, non_blocking=True)
            torch.index_select(cache.text, 0, there, out=text[: len(kept)])
            own[:, : len(kept)] = cache.sees[:, kept]
            cache.text, cache.sees = text, own
        self._mask = sees[:, None].to(first.device, non_blocking=True)

    def read(self, layer: int, x: Tensor) -> Tensor:
        """Self-attention. `x` is (tokens, 3, heads, head width): queries, keys and values."""
        x = x.unflatten(0, (len(self._text), -1))
        self._text[:, self._old :, layer] = x[:, :, 1:]
        k, v = self._text[:, :, layer].permute(2, 0, 3, 1, 4)
        return _by_token(few_queries_attention(x[:, :, 0].transpose(1, 2), k, v, self._mask))

    def listen(self, layer: int, q: Tensor) -> Tensor:
        """Cross-attention. `q` is (tokens, heads, head width)."""
        q = q.unflatten(0, (len(self.audio), -1)).transpose(1, 2)
        k, v = self.audio[:, layer].unbind(1)
        return _by_token(few_queries_attention(q, k, v, None))


class WhisperBeamDecoder:
    def __init__(self, decoder: Decoder, stored_head: Tensor) -> None:
        """`stored_head` is the output projection, as it is mapped from the file."""
        self._decoder, self._stored_head = decoder, stored_head
        # A GPU is held up by the number of calls. A CPU would lose more by copying the audio.
        self.groups_windows = decoder.embed_positions.weight.is_cuda

    @cached_property
    def _head(self) -> nn.Module:
        """Made when first needed, because a CPU keeps a packed copy."""
        head = nn.Sequential(Linear.of(self._stored_head.to(self._decoder.embed_positions.weight)))
        del self._stored_head  # or the pages that were read would stay in memory
        pack_for_few_rows(head, unpacked=())
        return head

    @torch.inference_mode()
    def start(self, prompt: Prompt) -> Cache:
        rows, known = prompt.rows[None], list(prompt.tokens[:-1])
        listeners = [layer.encoder_attn for layer in self._decoder.layers]
        heads, width = listeners[0].heads, rows.shape[2]
        audio = rows.new_empty(1, len(listeners), 2, heads, rows.shape[1], width // heads)
        for own, listener in zip(audio[0], listeners, strict=True):
            own[:1] = listener.split(_centred(listener.k_proj(rows)))
            own[1:] = listener.split(listener.v_proj(rows))
        text = rows.new_empty(0, len(listeners), 2, heads, width // heads)
        cache = Cache(audio, 0, text, torch.zeros(len(known), 0, dtype=torch.bool), len(known))
        causal = torch.ones(len(known), len(known), dtype=torch.bool).tril()
        self._states([_Group([cache], causal)], known, list(range(len(known))))
        cache.sees = cache.sees[-1:]
        return cache

    @torch.inference_mode()
    def step(self, caches: Sequence[Cache], branches: Sequence[Sequence[Branch]]) -> Tensor:
        tokens, positions = [], []
        for cache, own in zip(caches, branches, strict=True):
            cache.sees = cache.sees[[branch.parent for branch in own]]
            tokens += [branch.token for branch in own]
            positions += [cache.position] * len(own)
            cache.position += 1
        alike = [list(run) for _, run in groupby(caches, _shape if self.groups_windows else id)]
        groups = [_Group(run, torch.eye(len(run[0].sees), dtype=torch.bool)) for run in alike]
        logits: Tensor = self._head(self._states(groups, tokens, positions))
        return logits

    def _states(self, groups: Sequence[_Group], tokens: list[int], positions: list[int]) -> Tensor:
        """(tokens, width). The groups share each linear map, and each attends on its own."""
        decoder, counts = self._decoder, [group.tokens for group in groups]
        x = decoder.embedded(tokens, positions)
        for number, layer in enumerate(decoder.layers):
            own, listener = layer.self_attn, layer.encoder_attn
            new = own.qkv_proj(layer.self_attn_layer_norm(x)).view(len(tokens), 3, own.heads, -1)
            read = [g.read(number, part) for g, part in zip(groups, new.split(counts), strict=True)]
            x = own.out_proj(torch.cat(read)[None], add=x)
            q = listener.q_proj(layer.encoder_attn_layer_norm(x)).view(len(tokens), own.heads, -1)
            heard = [g.listen(number, q) for g, q in zip(groups, q.split(counts), strict=True)]
            x = layer.feed_forward(listener.out_proj(torch.cat(heard)[None], add=x))
        states: Tensor = decoder.layer_norm(x[0])
        return states


def _shape(cache: Cache) -> tuple[int, int]:
    return len(cache.sees), cache.audio.shape[-2]


def _stacked_audio(caches: Sequence[Cache]) -> Tensor:
    """The windows' audio in one tensor. It is copied only when the group has changed."""
    audio = caches[0].audio
    is_same = all(cache.audio is audio and cache.place == n for n, cache in enumerate(caches))
    if not is_same or len(audio) != len(caches):
        audio = torch.stack([cache.audio[cache.place] for cache in caches])
        for place, cache in enumerate(caches):
            cache.audio, cache.place = audio, place
    return audio


def _centred(keys: Tensor) -> Tensor:
    """Softmax ignores what all keys share, and smaller scores lose less to rounding."""
    return keys - keys.mean(1, keepdim=True)


def _by_token(mixed: Tensor) -> Tensor:
    """(windows, heads, tokens, head width) to (all tokens, width)."""
    return mixed.transpose(1, 2).flatten(2).flatten(0, 1)
