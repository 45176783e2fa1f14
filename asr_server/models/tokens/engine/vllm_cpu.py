"""What makes vLLM quicker on a CPU."""

import mmap
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import torch
from vllm.model_executor.layers import utils
from vllm.model_executor.layers.linear import LinearBase
from vllm.v1.worker import gpu_model_runner

from asr_server.models.checkpoints.weights import fits_half
from asr_server.models.tokens.layers import int8
from asr_server.models.tokens.layers.kernels import HalfLinear, Linear


@contextmanager
def small_weights(int8_layers: bool) -> Iterator[None]:
    """Faster linear layers in float32, for the engines that are loaded within this.

    A decoding step is bound by reading the weights. Checkpoints are trained in 16 bits, so the
    weights can be stored in half the bytes with nothing lost, while the sums stay in float32.
    The vocabulary's projection never takes 8 bits, since it loses more than all the layers.
    """
    stock = utils.dispatch_cpu_unquantized_gemm

    def dispatch(layer: Any, remove_weight: bool) -> None:
        plain = Linear.of(layer.weight.data, getattr(layer, "bias", None))
        if int8_layers and isinstance(layer, LinearBase):
            linear: Any = int8.RowwiseLinear(plain, layer.prefix).forward
        elif fits_half(layer.weight):
            linear = HalfLinear(plain).forward
        else:
            stock(layer, remove_weight)
            return
        layer.cpu_linear = lambda x, weight, bias: linear(x)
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


@contextmanager
def passing_over(engine: Any, keys: Set[str]) -> Iterator[None]:
    """Hide those requests from the scheduler. They keep their cache, and go on afterwards."""
    scheduler = engine.engine_core.engine_core.scheduler
    ids = engine.output_processor.external_req_ids
    hidden_ids = {id for key in keys for id in ids.get(key, ())}
    hidden = [each for each in scheduler.running if each.request_id in hidden_ids]
    scheduler.running = [each for each in scheduler.running if each.request_id not in hidden_ids]
    try:
        yield
    finally:
        scheduler.running += hidden
