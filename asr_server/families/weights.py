"""Read tensors without running a checkpoint's code, and load them strictly."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from asr_server.errors import ModelLoadError
from asr_server.families.checkpoint import Checkpoint

Network = TypeVar("Network", bound=nn.Module)


def read_tensors(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Every tensor, mapped from disk: those that are never used cost no memory."""
    tensors: dict[str, Tensor] = {}
    for file in checkpoint.weight_files():
        try:
            if file.suffix == ".safetensors":
                tensors |= load_file(file)
            else:
                state = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
                state = state.get("state_dict") or state.get("model") or state
                tensors |= {name.removeprefix("module."): state[name] for name in state}
        except Exception as error:  # each reader has classes of its own
            raise ModelLoadError(
                f"{file} is damaged, or holds more than tensors ({type(error).__name__}). "
                "Fetch it again, or convert it to safetensors."
            ) from None
    return tensors


def require(tensors: Mapping[str, Tensor], names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in tensors]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise ModelLoadError(
            f"The checkpoint lacks the tensors {', '.join(missing[:3])}{more}. Fetch it again, "
            "or check that its config belongs to its weights."
        )


def take(
    tensors: Mapping[str, Tensor], prefix: str, expected: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The tensors under `prefix`, which must have all the names and shapes in `expected`."""
    require(tensors, (prefix + name for name in expected))
    for name, tensor in expected.items():
        if tensors[prefix + name].shape != tensor.shape:
            raise ModelLoadError(
                f"The tensor {prefix + name} has the shape {tuple(tensors[prefix + name].shape)}, "
                f"and the config implies {tuple(tensor.shape)}. Check that they belong together."
            )
    return {name: tensors[prefix + name] for name in expected}


def load(
    network: Network,
    tensors: Mapping[str, Tensor],
    prefix: str,
    device: torch.device,
    dtype: torch.dtype,
) -> Network:
    """Fill a network that was built on the meta device."""
    found = take(tensors, prefix, network.state_dict())
    network.load_state_dict({name: found[name].to(device, dtype) for name in found}, assign=True)
    return network.requires_grad_(False).eval()
