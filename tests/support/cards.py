def card(index=0, capability="8.0", driver="580.95.05", free_mib=40_000):
    """A line of nvidia-smi's answer."""
    return f"{capability}, {index}, GPU-{index}abc, {driver}, 40960, {free_mib}, NVIDIA Test"
