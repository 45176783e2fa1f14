"""Choose the engine, the device, the number format and the batch size from the machine."""

from functools import partial

import torch

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import weights
from asr_server.models.tokens.engine.base import Engine, Placement
from asr_server.models.tokens.engine.handover import Handover
from asr_server.models.tokens.prompts import DecoderSpec
from asr_server.settings import Settings
from asr_server.system import build, gpu, machine

GIB = 2**30
CPU_CACHE_BYTES = 2 * GIB  # enough to fill a CPU; more only costs memory
VLLM_BYTES = GIB  # for its code, and a first part of its cache
CPU_WANTED_SLOTS = 16  # even so: a step of a large decoder takes as long for these as for one
DEFAULT_SLOTS = {"cpu": 32, "cuda": 256}
BLOCK_SIZES = {"cpu": 128, "cuda": 16}  # positions in a block of vLLM's cache


def choose_placement(settings: Settings, allows_float16: bool) -> Placement:
    vllm = build.installed_vllm()
    engine = settings.engine if settings.engine != "auto" else "vllm" if vllm else "transformers"
    device: str = "cuda" if settings.gpus or settings.model_gpus else settings.device
    if engine == "vllm":
        device = _vllm_device(vllm, device)
    elif device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        _check_gpu(compiles_kernels=engine == "vllm")
    return Placement(engine, torch.device(device), _dtype(settings.dtype, device, allows_float16))


def load_engine(spec: DecoderSpec, placement: Placement, settings: Settings) -> Engine:
    """With `auto` on a CPU, a family's own engine does the first work, or all where vLLM is not."""
    slots, has_vllm = choose_slots(spec, placement, settings), placement.engine == "vllm"
    load_vllm = partial(_vllm_engine, spec, placement, slots)
    if spec.own_engine and settings.engine == "auto" and placement.device.type == "cpu":
        own = spec.own_engine(spec, placement, slots)
        needed = VLLM_BYTES + 2 * _decoder_bytes(spec, placement)
        return Handover(own, load_vllm) if has_vllm and machine.usable_memory() > needed else own
    if has_vllm:
        return load_vllm()
    from asr_server.models.tokens.engine.transformers_engine import TransformersEngine

    return TransformersEngine(spec, placement, slots)


def _vllm_engine(spec: DecoderSpec, placement: Placement, slots: int) -> Engine:
    from asr_server.models.tokens.engine.vllm_engine import VllmEngine

    block_size = BLOCK_SIZES[placement.device.type]
    blocks = slots * blocks_per_slot(spec, block_size) + 1  # vLLM keeps one empty
    return VllmEngine(spec, placement, slots, block_size, blocks, block_bytes(spec, placement))


def choose_slots(spec: DecoderSpec, placement: Placement, settings: Settings) -> int:
    """How many windows to decode at once. The encoder is loaded by now, and the decoder is not."""
    device = placement.device.type
    slot_bytes = blocks_per_slot(spec, BLOCK_SIZES[device]) * block_bytes(spec, placement)
    if device == "cuda":
        free = max(0, torch.cuda.mem_get_info()[0] - _decoder_bytes(spec, placement))
        # The other half is for activations, CUDA graphs and any model that starts after this one.
        budget = min(int((settings.gpu_cache_gb or free) * GIB), free // 2)
    else:
        free = machine.usable_memory()
        budget = min(max(CPU_CACHE_BYTES, CPU_WANTED_SLOTS * slot_bytes), free // 4)
    slots = settings.batch_size or max(1, min(DEFAULT_SLOTS[device], budget // slot_bytes))
    if slots * slot_bytes > free:
        memory = "GPU memory" if device == "cuda" else "memory"
        raise ModelLoadError(
            f"A batch of {slots} needs {slots * slot_bytes / GIB:.1f} GB of cache, and only "
            f"{free / GIB:.1f} GB of {memory} is free. Lower batch_size, or use a smaller model."
        )
    return slots


def blocks_per_slot(spec: DecoderSpec, block_size: int) -> int:
    """The most cache that one prompt can come to need."""
    beside = 0 if spec.embeddings_in_prompt else spec.max_rows
    return sum(-(-positions // block_size) for positions in (spec.context, beside))


def block_bytes(spec: DecoderSpec, placement: Placement) -> int:
    positions = BLOCK_SIZES[placement.device.type]
    return positions * spec.cache_values_per_position * placement.dtype.itemsize


def _decoder_bytes(spec: DecoderSpec, placement: Placement) -> int:
    tensors = weights.read_folder(spec.folder)
    values = sum(tensors[name].numel() for name in tensors if not name.startswith("model.encoder."))
    return values * placement.dtype.itemsize


def _vllm_device(vllm: build.Build | None, asked: str) -> str:
    if vllm is None:
        raise ModelLoadError(
            "vLLM is not installed. Run `make setup` in a checkout, or pass --engine transformers."
        )
    if problem := vllm.problem():
        raise ModelLoadError(str(problem))
    if asked not in ("auto", vllm.device):
        raise ModelLoadError(
            f"The installed vLLM runs on {vllm.device}, not on {asked}. Install the other build "
            f"with `make setup TARGET={asked}`, or pass --engine transformers."
        )
    return vllm.device


def _check_gpu(compiles_kernels: bool) -> None:
    """torch has the last word: with NVIDIA's compatibility package, an older driver will do."""
    if not torch.cuda.is_available():
        unexplained = gpu.Problem("torch cannot use the GPU.", "Run `asr-server doctor`.")
        problems = gpu.survey().problems() or [unexplained]
    elif not compiles_kernels:
        problems = []  # a torch that was installed with pip may support other cards than ours
    elif not gpu.supports(capability := torch.cuda.get_device_capability()):
        problems = [gpu.unsupported(torch.cuda.get_device_name(), capability)]
    else:
        problems = gpu.toolchain_problems()
    if problems:
        raise ModelLoadError(
            " ".join(map(str, problems))
            + " With this install, --engine transformers --device cpu runs without a GPU."
        )


def _dtype(asked: str, device: str, allows_float16: bool) -> torch.dtype:
    if asked == "float16" and not allows_float16:
        raise ModelLoadError("This model writes rubbish in float16. Use bfloat16 or float32.")
    if asked != "auto":
        dtype: torch.dtype = getattr(torch, asked)
        return dtype
    if device == "cpu":
        return torch.bfloat16 if machine.cpu_has_bfloat16() else torch.float32
    if allows_float16:
        return torch.float16
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32
