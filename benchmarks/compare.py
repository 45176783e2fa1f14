"""This server, stock vLLM and faster-whisper, one after another on the same audio and cores."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from asr_server import build, machine
from asr_server.scoring import Score
from benchmarks import chart, servers
from benchmarks.corpus import Clip, arguments, grouped, pooled, read_clips
from benchmarks.load import measure

CLIENTS = 16
OURS = "asr-server"


@dataclass
class Row:
    speed: float
    p50: float
    p95: float
    scores: dict[str, Score]


@dataclass
class Result:
    ready_seconds: float = 0
    peak_mb: float = 0
    latency: float = 0  # the median for clips of about 5 s, on an idle server
    rows: dict[str, Row] = field(default_factory=dict)

    def wer(self) -> float:
        return sum((row.scores.get("WER", Score()) for row in self.rows.values()), Score()).percent


def run(start, model: str, sets: dict[str, list[Clip]], probes: list[Clip], into: Result) -> None:
    def fields(clip):
        return {"model": model, "language": clip.language, "temperature": 0}

    with start() as server:
        if probes:
            measure(server.url, probes[:1], 1, fields)  # a first request may be slow
            into.latency = measure(server.url, probes, 1, fields).latency(50)
        for name, clips in sets.items():
            found = measure(server.url, clips, CLIENTS, fields)
            into.rows[name] = row = Row(
                found.speed, found.latency(50), found.latency(95), pooled(clips, found.texts)
            )
            print(f"  {name}: {row.speed:.1f} times real time, {_rates(row)}", flush=True)
        into.ready_seconds, into.peak_mb = server.ready_seconds, max(into.peak_mb, server.peak_mb)


def compare(
    model: str, sets: dict[str, list[Clip]], peers: Path, compiled: bool, without: str | None
):
    every = [clip for clips in sets.values() for clip in clips]
    probes = sorted(every, key=lambda clip: abs(clip.seconds - 5))[:5]
    alone = {name: clips for name, clips in sets.items() if len(clips) == 1}
    crowded = {name: clips for name, clips in sets.items() if len(clips) > 1}
    eager = [] if compiled or build.can_use_gpu("vllm") else ["--enforce-eager"]
    cores = machine.usable_cores()
    results: dict[str, Result] = {}
    for name, start, chosen, probed in [
        (OURS, lambda: servers.ours(model), sets, probes),
        ("stock vLLM", lambda: servers.stock_vllm(peers, model, *eager), sets, probes),
        ("faster-whisper", lambda: servers.faster_whisper(peers, model, 1), alone, probes),
        ("faster-whisper", lambda: servers.faster_whisper(peers, model, cores), crowded, []),
    ]:
        if name == without:
            continue
        print(f"{name} with {model} ...", flush=True)
        run(start, model, chosen, probed, results.setdefault(name, Result()))
    return results


def report(model: str, results: dict[str, Result]) -> None:
    ours, peers = results[OURS], [result for name, result in results.items() if name != OURS]
    print(f"\n{model} on {servers.cpu_name()}\n")
    print(
        "| Work |",
        " | ".join(results),
        "| Against the faster peer |\n" + "|---" * (len(results) + 2) + "|",
    )

    def line(label, cell, ratio=""):
        print(f"| {label} |", " | ".join(map(cell, results.values())), f"| {ratio} |")

    for name, row in ours.rows.items():
        best = max(peer.rows[name].speed for peer in peers)
        line(
            name,
            lambda r, name=name: f"{r.rows[name].speed:.1f}× ({_rates(r.rows[name])})",
            f"{row.speed / best:.2f} times the speed",
        )
        line(
            "... latency, p50 and p95",
            lambda r, name=name: f"{r.rows[name].p50:.1f} s, {r.rows[name].p95:.1f} s",
        )
    line("WER of all sets together", lambda r: f"{r.wer():.2f}")
    quickest = min(peer.latency for peer in peers)
    line(
        "5 s clip, idle", lambda r: f"{r.latency:.2f} s", f"{ours.latency / quickest:.2f} the time"
    )
    stock = results.get("stock vLLM")
    ratio = f"{ours.ready_seconds / stock.ready_seconds:.2f} stock vLLM's time" if stock else ""
    line("Start to ready", lambda r: f"{r.ready_seconds:.0f} s", ratio)
    line("Peak memory", lambda r: f"{r.peak_mb / 1024:.1f} GB")


def _rates(row: Row) -> str:
    return ", ".join(f"{metric} {score.percent:.2f}" for metric, score in row.scores.items())


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    parser.add_argument("--compiled", action="store_true", help="stock vLLM with torch.compile")
    parser.add_argument("--without", choices=["stock vLLM", "faster-whisper"])
    parser.add_argument("--out", type=Path, default=Path("build"), help="for the chart and JSON")
    given = parser.parse_args()
    sets = grouped(read_clips(given.speech), given.sets)
    results = compare(given.model, sets, given.peers, given.compiled, given.without)
    report(given.model, results)
    given.out.mkdir(parents=True, exist_ok=True)
    stem = given.out / Path(given.model).name
    figures = {name: asdict(result) for name, result in results.items()}
    Path(f"{stem}.json").write_text(json.dumps(figures, indent=1))
    chart.draw(figures, f"{given.model} on {servers.cpu_name()}", Path(f"{stem}.svg"))
    print(f"\nThe chart is in {stem}.svg")


if __name__ == "__main__":
    main()
