"""What makes vLLM quicker on a CPU. Each applies to the engines that are loaded within it."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import torch
from vllm.model_executor.layers import utils
from vllm.v1.worker import gpu_model_runner

from asr_server.models.checkpoints.weights import fits_half


@contextmanager
def half_size_weights() -> Iterator[None]:
    """A faster linear layer in float32.

    A decoding step is bound by reading the weights. Checkpoints are trained in 16 bits, so the
    weights can be stored in half the bytes with nothing lost, while the sums stay in float32.
    """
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

    with patch.object(utils, "dispatch_cpu_unquantized_gemm", dispatch):
        yield


@contextmanager
def untouched_cache() -> Iterator[None]:
    """Take the cache as fresh pages, which read as zeros. Writing zeros costs seconds and 2 GB."""
    stock = gpu_model_runner.allocate_kv_cache

    def zeros(size: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        pages = mmap.mmap(-1, size * dtype.itemsize, mmap.MAP_PRIVATE)
        with suppress(OSError):  # a kernel may be built without them
            pages.madvise(mmap.MADV_HUGEPAGE)
        return torch.frombuffer(pages, dtype=dtype)

    def allocate(*arguments: Any, **keywords: Any) -> Any:
        with patch.object(torch, "zeros", zeros):
            return stock(*arguments, **keywords)

    with patch.object(gpu_model_runner, "allocate_kv_cache", allocate):
        yield
