"""The NVIDIA cards in this machine, and whether vLLM's CUDA build can run on them.

The installer imports this before any package is installed, so it uses the standard library only.
"""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# The pinned torch is built with CUDA 13.0, for these drivers and compute capabilities.
OLDEST_DRIVER = 580
OLDEST_CAPABILITY, NEWEST_MAJOR_CAPABILITY = (7, 5), 12
CPU_BUILD = "take the CPU build with `make setup TARGET=cpu`"

_FIELDS = "index,uuid,driver_version,memory.total,memory.free,name"
_PATIENCE_SECONDS = 20  # nvidia-smi hangs when a card has fallen off the bus


class Problem(NamedTuple):
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


@dataclass(frozen=True)
class Card:
    index: int  # as nvidia-smi numbers it
    uuid: str
    name: str
    driver: str
    capability: tuple[int, ...] | None  # old drivers do not report it
    total_gb: float | None  # cards that share the system's memory report neither figure
    free_gb: float | None

    def problems(self) -> list[Problem]:
        found = []
        if int(self.driver.partition(".")[0]) < OLDEST_DRIVER:
            found.append(
                Problem(
                    f"The NVIDIA driver is {self.driver}, and the CUDA build needs "
                    f"{OLDEST_DRIVER} or later.",
                    f"Update the driver, or {CPU_BUILD}.",
                )
            )
        if self.capability and not supports(self.capability):
            found.append(unsupported(f"GPU {self.index} ({self.name})", self.capability))
        return found


@dataclass(frozen=True)
class Survey:
    cards: tuple[Card, ...] = ()
    failure: str = ""  # what nvidia-smi said, if it is installed and does not work

    def problems(self) -> list[Problem]:
        """What stops the CUDA build. One good card is enough, since a model can be pinned to it."""
        if self.failure:
            remedy = f"Repair the driver (after an update, a reboot often does), or {CPU_BUILD}."
            return [Problem(f"nvidia-smi does not work: {self.failure}.", remedy)]
        if not self.cards:
            remedy = (
                "Install the NVIDIA driver, check CUDA_VISIBLE_DEVICES and, in Docker, use "
                f"compose.gpu.yaml. Or {CPU_BUILD}."
            )
            return [Problem("No usable NVIDIA GPU was found.", remedy)]
        if all(card.problems() for card in self.cards):
            return list(dict.fromkeys(found for card in self.cards for found in card.problems()))
        return []


def supports(capability: Sequence[int]) -> bool:
    return tuple(capability) >= OLDEST_CAPABILITY and capability[0] <= NEWEST_MAJOR_CAPABILITY


def unsupported(card: str, capability: Sequence[int]) -> Problem:
    return Problem(
        f"{card} has compute capability {capability[0]}.{capability[1]}, and the CUDA build runs "
        "on 7.5 (Turing) to 12 (Blackwell).",
        f"Choose another card with the gpus setting, or {CPU_BUILD}.",
    )


def toolchain_problems() -> list[Problem]:
    """What stops Triton from compiling its C extension, when vLLM first starts on a GPU."""
    found = []
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        remedy = f"Install one (on Debian: apt install gcc libc6-dev), or {CPU_BUILD}."
        found.append(Problem("The CUDA build needs a C compiler, and there is none.", remedy))
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        remedy = f"Install them (on Debian: apt install python3-dev), or {CPU_BUILD}."
        found.append(Problem("The CUDA build needs Python's C headers, which are absent.", remedy))
    return found


def survey() -> Survey:
    """The cards that CUDA_VISIBLE_DEVICES leaves, in its order."""
    try:
        answer = _query(f"compute_cap,{_FIELDS}")
        lines = answer.stdout.splitlines()
        if "compute_cap" in answer.stdout:  # a driver before 510 refuses the field by name
            answer = _query(_FIELDS)
            lines = [f",{line}" for line in answer.stdout.splitlines()]
    except FileNotFoundError:
        return Survey()
    except subprocess.TimeoutExpired:
        return Survey(failure=f"it gave no answer in {_PATIENCE_SECONDS} s")
    except OSError as error:
        return Survey(failure=str(error.strerror))
    if answer.returncode:
        said = (answer.stdout + answer.stderr).strip().partition("\n")[0].rstrip(".")
        return Survey(failure=said or f"it ended with status {answer.returncode}")
    return Survey(_visible([_card(line) for line in lines if line.count(",") >= 6]))


def _query(fields: str) -> subprocess.CompletedProcess[str]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)


def _card(line: str) -> Card:
    capability, index, uuid, driver, total, free, name = map(str.strip, line.split(",", 6))
    parts = tuple(map(int, capability.split("."))) if capability[:1].isdigit() else None
    total_gb, free_gb = (int(mib) / 1024 if mib.isdigit() else None for mib in (total, free))
    return Card(int(index), uuid, name, driver, parts, total_gb, free_gb)


def _visible(cards: list[Card]) -> tuple[Card, ...]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None or listed.startswith("MIG-"):  # nvidia-smi lists a MIG slice's whole card
        return tuple(cards)
    visible = []
    for entry in map(str.strip, listed.split(",")):
        named = [c for c in cards if entry == str(c.index) or (entry and c.uuid.startswith(entry))]
        if not named:  # CUDA too ignores everything from the first entry that names no card
            break
        visible.append(named[0])
    return tuple(visible)
