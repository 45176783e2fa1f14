"""Speed against error rate: a panel for each of the first sets, and a point for each contestant."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

STYLES = {
    "fast": ("#0b6bcb", ">"),
    "balanced": ("#0b6bcb", "o"),
    "accurate": ("#0b6bcb", "*"),
    "stock vLLM": ("#b4690e", "s"),
    "faster-whisper": ("#5f6b76", "^"),
    "faster-whisper, beam 5": ("#5f6b76", "v"),
}
MOST_PANELS = 4


def draw(figures: dict, title: str, file: Path) -> None:
    names = list(figures)[:MOST_PANELS]
    figure = Figure(figsize=(max(6, 2.6 * len(names)), 3.5), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for name, panel in zip(names, panels, strict=True):
        for contestant, row in figures[name].items():
            (colour, marker), metric = STYLES[contestant], max(row["rates"])  # WER before CER
            point = row["speed"], row["rates"][metric]
            panel.scatter(*point, color=colour, marker=marker, s=60, label=contestant)
        panel.set(title=name, xlabel="times real time", ylabel=f"{metric}, % (lower is better)")
        panel.set(xlim=(0, 1.1 * panel.get_xlim()[1]), ylim=(0, 1.2 * panel.get_ylim()[1]))
        panel.spines[["top", "right"]].set_visible(False)
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(title, fontsize=11)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "asr-server"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
