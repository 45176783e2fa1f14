"""Read tensors without running a checkpoint's code, and load them strictly."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import safe_open
from torch import Tensor, nn

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import layout
from asr_server.models.checkpoints.checkpoint import Checkpoint

Network = TypeVar("Network", bound=nn.Module)

_PLAIN_FORMATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_QUANTISED_NAMES = ("qweight", "weight_packed", "_packed_params", "weight_scale", "weight._scale")


def read_tensors(checkpoint: Checkpoint, only: tuple[str, ...] = ("",)) -> dict[str, Tensor]:
    """The tensors whose names end in one of `only`, mapped from disk.

    One that is never used still takes up to 2 MB, for as long as any of them is kept.
    """
    tensors: dict[str, Tensor] = {}
    for file in checkpoint.weight_files():
        tensors |= read_file(file, only)
    for name, tensor in tensors.items():
        if name.endswith(".weight") and tensor.dtype not in _PLAIN_FORMATS:
            kind = str(tensor.dtype).removeprefix("torch.")
            raise layout.quantised(checkpoint.name, f"{name} is in {kind}")
    for name in tensors:
        if name.endswith(_QUANTISED_NAMES):
            raise layout.quantised(checkpoint.name, f"it has the tensor {name}")
    return tensors


def read_folder(folder: Path, only: tuple[str, ...] = ("",)) -> dict[str, Tensor]:
    return read_tensors(Checkpoint(str(folder), folder), only)


def read_file(file: Path, only: tuple[str, ...] = ("",)) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as opened:
                names = (name for name in opened.offset_keys() if name.endswith(only))
                state = {name: opened.get_tensor(name) for name in names}
        else:
            saved = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
            state = saved.get("state_dict") or saved.get("model") or saved
        # DistributedDataParallel and torch.compile each put a prefix on every name.
        return {
            name.removeprefix("module.").removeprefix("_orig_mod."): state[name] for name in state
        }
    except Exception as error:  # each reader has classes of its own
        raise ModelLoadError(
            f"{file} is damaged, or holds more than tensors ({type(error).__name__}). "
            "Fetch it again, or convert it to safetensors."
        ) from None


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
    copy: bool = False,
) -> Network:
    """Fill a network that was built on the meta device.

    Without `copy` it may share the tensors, and one such keeps all of their file mapped.
    """
    found = take(tensors, prefix, network.state_dict())
    placed = {name: found[name].to(device, dtype, copy=copy) for name in found}
    network.load_state_dict(placed, assign=True)
    return network.requires_grad_(False).eval()


def fits_half(weight: torch.Tensor) -> bool:
    """Whether a CPU can keep this float32 matrix in 16 bits, with nothing lost."""
    return (
        torch.backends.quantized.engine in ("x86", "fbgemm")
        and (weight.dtype, weight.ndim, weight.device.type) == (torch.float32, 2, "cpu")
        and all((part.half() - part).abs().max() < 1e-7 for part in weight.split(4096))
    )
