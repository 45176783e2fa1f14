"""Print the build to install: one of TARGETS. Exit with the reason if the GPU cannot run it.

The one argument is the build that was asked for, and is empty to have it chosen from the machine.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from asr_server.system import build, gpu

TARGETS = ("cpu", "cuda", "light", "transformers")


def choose(asked: str) -> str:
    if asked not in ("", *TARGETS):
        raise SystemExit(f"TARGET must be one of {', '.join(TARGETS)}, and not {asked!r}.")
    if asked not in ("", "cuda"):
        return asked
    found = gpu.survey()
    if not found.cards and not found.failure:
        if asked:
            print("This machine has no GPU. Installing the CUDA build as asked.", file=sys.stderr)
        elif not build.vllm_has_build():
            print(f"vLLM has no build for this machine. {build.adding_whisper()}", file=sys.stderr)
            return "light"
        return asked or "cpu"
    problems = found.problems() + gpu.toolchain_problems()
    if problems and not os.environ.get("SKIP_GPU_CHECK"):
        ending = "Nothing was downloaded. SKIP_GPU_CHECK=1 installs the CUDA build all the same."
        raise SystemExit("\n".join([*map(str, problems), ending]))
    return "cuda"


if __name__ == "__main__":
    print(choose(sys.argv[1]))
