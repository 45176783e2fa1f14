"""asr-server models. It asks nothing of the network."""

from argparse import Namespace

from asr_server.catalogue import CATALOGUE, GRANITE, PARAKEET
from asr_server.models.checkpoints.find import is_at_hand
from asr_server.system import build

ROW = "{:<10}{:<22}{:>8}{:>8}  {:<9}{}"


def run(arguments: Namespace) -> int:
    print(ROW.format("NAME", "LANGUAGES", "DOWNLOAD", "MEMORY", "ON DISK", "ON THE HUB"))
    for short, entry in CATALOGUE.items():
        runs = not build.is_light() or entry.name in (GRANITE, PARAKEET)
        sizes = (f"{gb:.1f} GB" for gb in (entry.download_gb, entry.memory_gb))
        on_disk = "yes" if is_at_hand(entry.name) else "no"
        print(ROW.format(short + "*" * (not runs), entry.languages, *sizes, on_disk, entry.name))
    print(
        "\nThe default, auto, takes the best model for each language. --model also takes any Hub\n"
        "name or folder. Memory is a rough figure for one short file on a CPU."
    )
    if build.is_light():
        print(f"\n* {build.adding_whisper()}")
    return 0
