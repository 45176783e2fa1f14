"""What vLLM needs to be told on a GPU."""

from typing import Any

import torch


def engine_options(capability: tuple[int, int], dtype: torch.dtype) -> dict[str, Any]:
    # Left to choose, vLLM takes FlashInfer on some cards, which needs nvcc at run time.
    flash = capability >= (8, 0) and dtype != torch.float32
    return {"attention_backend": "FLASH_ATTN" if flash else "TRITON_ATTN"}


def keep_embeddings_on_device() -> None:
    """The V2 model runner stages prompt embeddings in the host's memory, wherever they are.

    Ours are on the GPU already, and `Engine.add` has made a copy that nothing else writes to.
    """
    from vllm.utils.torch_utils import async_tensor_h2d
    from vllm.v1.worker.gpu.model_states import prompt_embeds

    def to_device(data: Any, device: torch.device, dtype: torch.dtype) -> Any:
        if isinstance(data, torch.Tensor) and data.device.type == device.type:
            return data.to(dtype)
        return async_tensor_h2d(data, device=device, dtype=dtype)

    prompt_embeds.async_tensor_h2d = to_device
