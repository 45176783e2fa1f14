"""A faster linear layer for vLLM in float32 on a CPU.

A decoding step is bound by reading the weights. Checkpoints are trained in 16 bits, so the
weights can be stored in half the bytes with nothing lost, while the sums stay in float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from vllm.model_executor.layers import utils

from asr_server.models.checkpoints.weights import fits_half


@contextmanager
def half_size_weights() -> Iterator[None]:
    """Applies to the engines that are loaded within."""
    stock = utils.dispatch_cpu_unquantized_gemm

    def dispatch(layer: Any, remove_weight: bool) -> None:
        if not fits_half(layer.weight):
            stock(layer, remove_weight)
            return
        packed = torch.ops.quantized.linear_prepack_fp16(layer.weight.data, None)

        def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
            product = torch.ops.quantized.linear_dynamic_fp16(x, packed)
            return product if bias is None else product.add_(bias)

        layer.cpu_linear = linear
        if remove_weight:
            layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)

    utils.dispatch_cpu_unquantized_gemm = dispatch
    try:
        yield
    finally:
        utils.dispatch_cpu_unquantized_gemm = stock
