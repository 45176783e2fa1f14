"""vLLM's Whisper decoder as one flat loop, for a CPU.

There nothing is compiled, and a step passes through a hundred modules. Calling their kernels
directly takes a tenth off its time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


class FlatLayer:
    def __init__(self, layer: Any) -> None:
        own, cross, mlp = layer.self_attn, layer.encoder_attn, layer.mlp
        own.attn.use_direct_call = cross.attn.use_direct_call = True  # not through a torch operator
        self._attend, self._listen = own.attn.forward, cross.attn.forward
        self._own_norm, self._qkv = _norm(layer.self_attn_layer_norm), _linear(own.qkv_proj)
        self._cross_norm, self._q = _norm(layer.encoder_attn_layer_norm), _linear(cross.q_proj)
        self._kv = _linear(cross.kv_proj)
        self._own_out, self._cross_out = _linear(own.out_proj), _linear(cross.out_proj)
        self._final_norm = _norm(layer.final_layer_norm)
        self._activation = mlp.activation_fn.forward
        self._fc1, self._fc2 = _linear(mlp.fc1), _linear(mlp.fc2)

    def add_to(self, x: Tensor, rows: Tensor | None) -> None:
        """Add this layer's output to `x`.

        `rows` is the audio of the prompts that start in this step.
        """
        x += self._own_out(self._attend(*self._qkv(self._own_norm(x)).chunk(3, -1)))
        k, v = (None, None) if rows is None else self._kv(rows).chunk(2, -1)
        x += self._cross_out(self._listen(self._q(self._cross_norm(x)), k, v))
        x += self._fc2(self._activation(self._fc1(self._final_norm(x))))


def _linear(layer: Any) -> Map:
    return partial(layer.cpu_linear, weight=layer.weight, bias=layer.bias)


def _norm(layer: Any) -> Map:
    shape, weight, bias, eps = layer.normalized_shape, layer.weight, layer.bias, layer.eps
    return lambda x: torch.layer_norm(x, shape, weight, bias, eps)
