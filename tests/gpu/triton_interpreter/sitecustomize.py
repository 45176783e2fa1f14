"""Have vLLM's CPU build accept Triton, whose interpreter can then run the GPU's kernels."""

import sys
from types import SimpleNamespace

if "asr_server.worker" in sys.orig_argv:
    from triton.backends import backends

    backends["cpu"] = SimpleNamespace(driver=SimpleNamespace(is_active=lambda: False))
