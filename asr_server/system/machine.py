"""What this machine, or the container we are in, has to offer. Reads no model and no torch.

The installer imports this before there is a psutil, so that is imported late.
"""

import os
import platform
from functools import cache
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = CGROUP_ROOT) -> int:
    """Physical cores, within the affinity mask and the container's quota."""
    import psutil

    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    quotas = [_numbers(folder / "cpu.max") for folder in _cgroup_folders(cgroup)]
    quotas.append(
        _numbers(cgroup / "cpu/cpu.cfs_quota_us") + _numbers(cgroup / "cpu/cpu.cfs_period_us")
    )
    return min([cores] + [max(1, quota[0] // quota[1]) for quota in quotas if len(quota) == 2])


def usable_memory(cgroup: Path = CGROUP_ROOT) -> int:
    """Bytes that this process can still take: what is free, within the container's limit."""
    import psutil

    files = [folder / "memory.max" for folder in _cgroup_folders(cgroup)]
    files.append(cgroup / "memory/memory.limit_in_bytes")
    held = psutil.Process().memory_info().rss
    limits = [limit - held for file in files for limit in _numbers(file)]
    return max(0, min([int(psutil.virtual_memory().available), *limits]))


@cache
def cpu_flags() -> frozenset[str]:
    for line in _read(Path("/proc/cpuinfo")).splitlines():
        if line.startswith(("flags", "Features")):
            return frozenset(line.partition(":")[2].split())
    return frozenset()


def cpu_name() -> str:
    lines = _read(Path("/proc/cpuinfo")).splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions. Emulation is far slower than float32."""
    return bool(cpu_flags() & {"avx512_bf16", "amx_bf16", "bf16"})


def cpu_has_amx() -> bool:
    """Whether the CPU has Intel's matrix units, as from Sapphire Rapids on."""
    return "amx_bf16" in cpu_flags()


def cpu_lacks_avx2() -> bool:
    return platform.machine() == "x86_64" and bool(cpu_flags()) and "avx2" not in cpu_flags()


def _cgroup_folders(root: Path) -> list[Path]:
    """Our own cgroup and those above it: a limit on any of them binds us."""
    lines = _read(Path("/proc/self/cgroup")).splitlines()
    own = Path(next((line[4:] for line in lines if line.startswith("0::/")), ""))
    return [root / folder for folder in (own, *own.parents)]


def _numbers(file: Path) -> list[int]:
    """The limits in a cgroup file. "max" and -1, which mean no limit, are left out."""
    return [int(word) for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
