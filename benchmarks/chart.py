"""Speed against word error rate: a panel for each of the largest sets, a point for each server."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

COLOURS = ("#0b6bcb", "#b4690e", "#5f6b76")
MOST_PANELS = 4


def draw(figures: dict, title: str, file: Path) -> None:
    rows = next(iter(figures.values()))["rows"]
    words = {name: r["scores"]["WER"]["length"] for name, r in rows.items() if "WER" in r["scores"]}
    names = sorted(sorted(words, key=words.get)[-MOST_PANELS:])
    if not names:
        return
    figure = Figure(figsize=(max(6, 2.6 * len(names)), 3.3), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for name, panel in zip(names, panels, strict=True):
        for (server, result), colour, marker in zip(figures.items(), COLOURS, "os^", strict=False):
            row = result["rows"][name]
            wer = 100 * row["scores"]["WER"]["errors"] / words[name]
            panel.scatter(row["speed"], wer, color=colour, marker=marker, s=60, label=server)
        panel.set(title=name, xlabel="times real time")
        panel.set(xlim=(0, 1.1 * panel.get_xlim()[1]), ylim=(0, 1.2 * panel.get_ylim()[1]))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("WER, % (lower is better)")
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(title, fontsize=11)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "asr-server"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
