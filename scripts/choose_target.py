"""Print the build to install: cpu, cuda or none. Exit with the reason if the GPU cannot run it.

The one argument is the build that was asked for, and is empty to have it chosen from the machine.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from asr_server.system import gpu


def choose(asked: str) -> str:
    if asked not in ("", "cpu", "cuda", "none"):
        raise SystemExit(f"TARGET must be cpu or cuda, not {asked!r}.")
    if not asked and sys.platform != "linux":
        print("vLLM has no build for this system, so transformers will be used.", file=sys.stderr)
        return "none"
    if asked in ("cpu", "none"):
        return asked
    found = gpu.survey()
    if not found.cards and not found.failure:
        if asked:
            print("This machine has no GPU. Installing the CUDA build as asked.", file=sys.stderr)
        return asked or "cpu"
    problems = found.problems() + gpu.toolchain_problems()
    if problems and not os.environ.get("SKIP_GPU_CHECK"):
        ending = "Nothing was downloaded. SKIP_GPU_CHECK=1 installs the CUDA build all the same."
        raise SystemExit("\n".join([*map(str, problems), ending]))
    return "cuda"


if __name__ == "__main__":
    print(choose(sys.argv[1]))
