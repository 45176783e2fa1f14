"""This server, stock vLLM and faster-whisper, in interleaved rounds on the same audio and cores."""

import json
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import get_args

from asr_server.options import Quality
from asr_server.system import build, machine
from asr_server.transcripts.scoring import metric_for
from benchmarks import bootstrap, chart, servers
from benchmarks.corpus import Clip, arguments, by_folder, pooled, read_clips
from benchmarks.load import Measured, measure
from benchmarks.rounds import Result, Work, speed_ratio, take_turns

STOCK, GREEDY, BEAM = "stock vLLM", "faster-whisper", "faster-whisper, beam 5"
HALVES = {"all": slice(None), "report": slice(0, None, 2), "tuning": slice(1, None, 2)}


def start(stack: ExitStack, given, warm_up: Clip) -> dict[str, servers.Server]:
    """faster-whisper runs twice: on all cores for one client, and with a worker a core for many."""
    model, peers = given.model, given.peers
    eager = [] if given.compiled or build.can_use_gpu("vllm") else ["--enforce-eager"]
    wanted = {"asr-server": servers.ours(model)}
    if given.without != STOCK and given.qualities != ["accurate"]:
        wanted[STOCK] = servers.stock_vllm(peers, model, *eager)
    if given.without != GREEDY or "accurate" in given.qualities:
        wanted[GREEDY] = servers.faster_whisper(peers, model, 1)
        wanted["its workers"] = servers.faster_whisper(peers, model, machine.usable_cores())
    started = {}
    for name, context in wanted.items():
        started[name] = server = stack.enter_context(context)
        send(server, model, 1, {}, [warm_up])
        print(f"{name}: ready in {server.ready_seconds:.0f} s, {server.memory_mb():.0f} MB idle")
    for quality in given.qualities:
        send(started["asr-server"], model, 1, {"quality": quality}, [warm_up])
    return started


def send(server: servers.Server, model: str, clients: int, own: dict, part: list[Clip]) -> Measured:
    fields = {"model": model, "temperature": 0} | own
    return measure(server.url, part, clients, lambda clip: fields | {"language": clip.language})


def contestants(started: dict[str, servers.Server], given, clients: int) -> dict:
    faster_whisper = started.get(GREEDY if clients == 1 else "its workers")
    entries = {name: (started["asr-server"], {"quality": name}) for name in given.qualities}
    if given.qualities != ["accurate"]:
        entries |= {STOCK: (started.get(STOCK), {}), GREEDY: (faster_whisper, {})}
    if "accurate" in given.qualities:
        entries[BEAM] = (faster_whisper, {"beam_size": 5})
    return {
        name: partial(send, server, given.model, clients, fields)
        for name, (server, fields) in entries.items()
        if name != given.without
    }


def rival(name: str, results: dict[str, Result]) -> str | None:
    """The peer that one of our qualities is judged against."""
    if name not in get_args(Quality):
        return None
    greedy = [peer for peer in (STOCK, GREEDY) if peer in results]
    return BEAM if name == "accurate" else min(greedy, key=lambda peer: sum(results[peer].seconds))


def error_differences(clips: list[Clip], ours: Result, theirs: Result) -> str:
    cells = []
    for metric in dict.fromkeys(metric_for(clip.text) for clip in clips):
        rows = zip(clips, ours.texts, theirs.texts, strict=True)
        columns = zip(*(row for row in rows if metric_for(row[0].text) == metric), strict=True)
        points, low, high = bootstrap.difference(*map(list, columns))
        cells.append(f"{metric} {points:+.2f} ({low:+.2f} to {high:+.2f})")
    return ", ".join(cells)


def report(title: str, work: Work, results: dict[str, Result], repeats: int) -> dict[str, dict]:
    """Prints a table, and returns its figures."""
    clips, figures = work.clips, {}
    audio_seconds = repeats * sum(clip.seconds for clip in clips)
    print(f"\n| {title} | Speed | Errors | Against | Speed ratio | Difference in errors |")
    print("|---" * 6 + "|")
    for name, result in results.items():
        speed = audio_seconds / sum(result.seconds)
        rates = {metric: score.percent for metric, score in pooled(clips, result.texts).items()}
        cells = [name, f"{speed:.1f}", ", ".join(f"{m} {rate:.2f}" for m, rate in rates.items())]
        if peer := rival(name, results):
            theirs = results[peer]
            cells += [peer, speed_ratio(result, theirs), error_differences(clips, result, theirs)]
        print("|", " | ".join([*cells, "", "", ""][:6]), "|", flush=True)
        figures[name] = {"speed": speed, "rates": rates} | asdict(result)
    return figures


def main() -> None:
    parser = arguments(__doc__)
    add, qualities = parser.add_argument, list(get_args(Quality))
    add("--peers", type=Path, default=Path(".venv-peers"))
    add("--qualities", nargs="+", choices=qualities, default=qualities)
    add("--half", choices=HALVES, default="all", help="every other recording of each set")
    add("--repeats", type=int, default=1, help="go through each set this many times")
    add("--compiled", action="store_true", help="stock vLLM with torch.compile")
    add("--without", choices=[STOCK, GREEDY])
    add("--out", type=Path, default=Path("build"), help="for the chart, and the texts as JSON")
    given = parser.parse_args()
    every = read_clips(given.speech)
    sets = {name: clips[HALVES[given.half]] for name, clips in by_folder(every, given.sets).items()}
    title, figures = f"{given.model} on {servers.cpu_name()}", {}
    given.out.mkdir(parents=True, exist_ok=True)
    stem = given.out / Path(given.model).name
    print(title)
    with ExitStack() as stack:
        started = start(stack, given, min(every, key=lambda clip: abs(clip.seconds - 5)))
        for name, work in ((name, Work.of(clips)) for name, clips in sets.items() if clips):
            results = take_turns(work, contestants(started, given, work.clients), given.repeats)
            figures[name] = report(name, work, results, given.repeats)
            Path(f"{stem}.json").write_text(json.dumps(figures, indent=1))
        print("\nPeak MB:", ", ".join(f"{name} {s.peak_mb:.0f}" for name, s in started.items()))
    chart.draw(figures, title, Path(f"{stem}.svg"))
    print(f"The chart is in {stem}.svg")


if __name__ == "__main__":
    main()
